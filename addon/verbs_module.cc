#include "verbs_device.h"

namespace {

Napi::Object Initialize(Napi::Env, Napi::Object exports) {
  using namespace ringwire;
  Handles::ExportTo(exports);
  ExportDevices(exports);
  ExportBundles(exports);
  ExportArrays(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(ringwire_verbs, Initialize)
