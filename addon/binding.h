// What every file of the addon needs to talk to JavaScript.
#pragma once

#include <napi.h>
#include <uv.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string>

namespace ringwire {

using Call = const Napi::CallbackInfo&;

// An Error whose `code` is the errno's name, as in Node's own system errors.
inline Napi::Error SystemError(Napi::Env env, const std::string& action, int number = errno) {
  Napi::Error error = Napi::Error::New(env, action + ": " + std::strerror(number));
  char name[32];
  error.Set("code", uv_err_name_r(-number, name, sizeof name));
  return error;
}

template <typename Result>
Result Check(Napi::Env env, const char* action, Result result) {
  if (result < 0) throw SystemError(env, action);
  return result;
}

inline int IntAt(Call call, size_t index) { return call[index].As<Napi::Number>().Int32Value(); }
inline size_t SizeAt(Call call, size_t index) { return call[index].As<Napi::Number>().Int64Value(); }
inline std::string TextAt(Call call, size_t index) { return call[index].As<Napi::String>(); }

// Addresses cross into JavaScript as numbers: user space ends well below 2^53.
inline char* ToPointer(double address) { return reinterpret_cast<char*>(static_cast<int64_t>(address)); }
inline double ToAddress(const void* pointer) {
  return static_cast<double>(reinterpret_cast<int64_t>(pointer));
}
inline char* PointerAt(Call call, size_t index) { return ToPointer(call[index].As<Napi::Number>()); }

template <typename Function>
void Export(Napi::Object exports, const char* name, Function function) {
  exports.Set(name, Napi::Function::New(exports.Env(), function, name));
}

template <auto Function>
void ExportNumber(Napi::Object exports, const char* name) {
  Export(exports, name, [](Call call) { return Napi::Number::New(call.Env(), Function(call)); });
}

}  // namespace ringwire
