// The parts of the core addon.
#pragma once

#include "binding.h"

namespace ringwire {

// Hot calls read their arguments here and leave their result in element 0, since converting JavaScript
// values costs several times the call itself. JavaScript sees it as a Float64Array.
constexpr size_t kArgumentCount = 8;
inline thread_local double arguments[kArgumentCount];

template <void (*Body)(double*)>
void ExportHot(Napi::Object exports, const char* name) {
  const napi_callback callback = [](napi_env, napi_callback_info) -> napi_value {
    Body(arguments);
    return nullptr;
  };
  napi_value function;
  napi_create_function(exports.Env(), name, NAPI_AUTO_LENGTH, callback, nullptr, &function);
  exports.Set(name, function);
}

void ExportKernels(Napi::Object exports);
void ExportMemory(Napi::Object exports);
void ExportPmi2(Napi::Object exports);
void ExportProcess(Napi::Object exports);
void ExportSockets(Napi::Object exports);
void ExportWaiting(Napi::Object exports);

}  // namespace ringwire
