#include "module.h"

#include "handles.h"

namespace {

Napi::Object Initialize(Napi::Env env, Napi::Object exports) {
  using namespace ringwire;
  const auto memory = Napi::ArrayBuffer::New(env, arguments, sizeof arguments);
  exports.Set("args", Napi::Float64Array::New(env, kArgumentCount, memory, 0));
  Handles::ExportTo(exports);
  ExportKernels(exports);
  ExportMemory(exports);
  ExportPmi2(exports);
  ExportProcess(exports);
  ExportSockets(exports);
  ExportWaiting(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(ringwire, Initialize)
