// An RDMA adapter, and the memory that is registered with it.
#pragma once

#include <infiniband/verbs.h>

#include "handles.h"

namespace ringwire {

template <typename Object, int (*Destroy)(Object*)>
struct Destroyer {
  void operator()(Object* object) const { Destroy(object); }
};
template <typename Object, int (*Destroy)(Object*)>
using Owned = std::unique_ptr<Object, Destroyer<Object, Destroy>>;

using Region = Owned<ibv_mr, ibv_dereg_mr>;

template <typename Object>
Object* Created(Napi::Env env, const char* action, Object* object) {
  if (!object) throw SystemError(env, action);
  return object;
}

// For the verbs that return an errno.
inline void Succeeded(Napi::Env env, const char* action, int error) {
  if (error) throw SystemError(env, action, error < 0 ? errno : error);
}

void MakeNonBlocking(int fd);

// There is one for each adapter in the process, for as long as anything uses it.
class Device : public Resource {
 public:
  Device(Napi::Env env, const std::string& name);

  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  // Null on failure, with errno set.
  Region Register(char* start, size_t bytes, bool relaxed) const;

  // The registered arrays, by their start. See verbs_arrays.cc, whose lock guards them.
  std::map<char*, Region>& arrays() { return arrays_; }

  static std::vector<std::shared_ptr<Device>> AllOpen();

 private:
  Owned<ibv_context, ibv_close_device> context_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  std::map<char*, Region> arrays_;
};

void ExportDevices(Napi::Object exports);
void ExportBundles(Napi::Object exports);
void ExportArrays(Napi::Object exports);

}  // namespace ringwire
