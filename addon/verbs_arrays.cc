// Registrations of whole arrays. Each ends with its array, since another may get the same address.
#include <future>

#include "verbs_bundle.h"

namespace ringwire {
namespace {

struct Array {
  char* start;
  size_t bytes;
  // Registration has failed once, and is not tried again.
  bool refused = false;
};

struct Arrays {
  std::mutex mutex;
  std::map<char*, Array*> by_start;

  // The last array that starts before `end`, if it reaches past `start`.
  Array* Overlapping(char* start, char* end) {
    const auto next = by_start.lower_bound(end);
    Array* array = next == by_start.begin() ? nullptr : std::prev(next)->second;
    return array && array->start + array->bytes > start ? array : nullptr;
  }

  void Forget(const Array& array) {
    by_start.erase(array.start);
    for (const auto& device : Device::AllOpen()) device->arrays().erase(array.start);
  }
};
Arrays& arrays = *new Arrays;  // Never destroyed, like the table of handles.

void EndArray(napi_env, void* data, void*) {
  const std::unique_ptr<Array> array(static_cast<Array*>(data));
  const std::lock_guard lock(arrays.mutex);
  if (arrays.Overlapping(array->start, array->start + array->bytes) == array.get()) arrays.Forget(*array);
}

// followArray(buffer): lets it be registered, until it is collected.
void FollowArray(Call call) {
  auto buffer = call[0].As<Napi::ArrayBuffer>();
  if (buffer.ByteLength() == 0) return;
  auto* array = new Array{static_cast<char*>(buffer.Data()), buffer.ByteLength()};
  napi_add_finalizer(call.Env(), buffer, array, EndArray, nullptr, nullptr);
  const std::lock_guard lock(arrays.mutex);
  // The finalizer of an array that was here before may not have run yet.
  while (Array* old = arrays.Overlapping(array->start, array->start + array->bytes)) arrays.Forget(*old);
  arrays.by_start[array->start] = array;
}

// Registers with all the devices at once, since pinning a large array takes long.
void RegisterEverywhere(Napi::Env env, Array& array, const Bundle& bundle, bool relaxed) {
  std::map<Device*, std::future<std::pair<Region, int>>> attempts;
  for (const auto& device : bundle.devices) {
    if (device->arrays().count(array.start) || attempts.count(device.get())) continue;
    const auto when = attempts.empty() ? std::launch::deferred : std::launch::async | std::launch::deferred;
    attempts[device.get()] = std::async(when, [&array, &device, relaxed] {
      Region region = device->Register(array.start, array.bytes, relaxed);
      return std::pair(std::move(region), errno);
    });
  }
  for (auto& [device, attempt] : attempts) {
    auto [region, number] = attempt.get();
    if (!region) {
      array.refused = true;
      Napi::Error error = SystemError(env, "ibv_reg_mr", number);
      error.Set("bytes", static_cast<double>(array.bytes));
      throw error;
    }
    device->arrays()[array.start] = std::move(region);
  }
}

// arrayKeys(bundle, address, bytes, relaxed, keys): whether the range is in a followed array. If it is,
// `keys` gets the local key on each rail, and from element kMaxRails the remote ones.
Napi::Value ArrayKeys(Call call) {
  const auto bundle = Handles::Get<Bundle>(call.Env(), IntAt(call, 0));
  char* start = PointerAt(call, 1);
  char* end = start + SizeAt(call, 2);
  auto keys = call[4].As<Napi::Uint32Array>();
  if (keys.ElementLength() < 2 * kMaxRails) throw SystemError(call.Env(), "arrayKeys", ERANGE);
  const std::lock_guard lock(arrays.mutex);
  Array* array = arrays.Overlapping(start, end);
  const bool usable = array && !array->refused && start >= array->start && end <= array->start + array->bytes;
  if (usable) {
    RegisterEverywhere(call.Env(), *array, *bundle, call[3].ToBoolean());
    for (size_t rail = 0; rail < bundle->devices.size(); rail++) {
      const Region& region = bundle->devices[rail]->arrays()[array->start];
      keys[rail] = region->lkey;
      keys[kMaxRails + rail] = region->rkey;
    }
  }
  return Napi::Boolean::New(call.Env(), usable);
}

}  // namespace

void ExportArrays(Napi::Object exports) {
  Export(exports, "followArray", FollowArray);
  Export(exports, "arrayKeys", ArrayKeys);
}

}  // namespace ringwire
