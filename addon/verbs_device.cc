#include "verbs_device.h"

#include <fcntl.h>

namespace ringwire {
namespace {

struct OpenDevices {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Device>> by_name;
};
OpenDevices& open_devices = *new OpenDevices;  // Never destroyed, like the table of handles.

std::shared_ptr<Device> DeviceAt(Call call) { return Handles::Get<Device>(call.Env(), IntAt(call, 0)); }

// openDevice(name)
int OpenDevice(Call call) {
  const std::string name = TextAt(call, 0);
  const std::lock_guard lock(open_devices.mutex);
  auto device = open_devices.by_name[name].lock();
  if (!device) open_devices.by_name[name] = device = std::make_shared<Device>(call.Env(), name);
  return Handles::Add(device);
}

// queryPort(device, port)
Napi::Value QueryPort(Call call) {
  const auto device = DeviceAt(call);
  ibv_device_attr limits{};
  ibv_port_attr port{};
  Succeeded(call.Env(), "ibv_query_device", ibv_query_device(device->context(), &limits));
  Succeeded(call.Env(), "ibv_query_port", ibv_query_port(device->context(), IntAt(call, 1), &port));
  auto result = Napi::Object::New(call.Env());
  result.Set("active", port.state == IBV_PORT_ACTIVE);
  result.Set("lid", port.lid);
  result.Set("needsGlobalHeader", (port.flags & IBV_QPF_GRH_REQUIRED) != 0);
  result.Set("mtu", 128 << port.active_mtu);
  result.Set("maxQueuePairs", limits.max_qp);
  result.Set("maxRequests", limits.max_qp_wr);
  result.Set("maxCompletions", limits.max_cqe);
  return result;
}

int EventDescriptor(Call call) { return DeviceAt(call)->context()->async_fd; }

// takeEvents(device). `port` is 0 unless a port has gone up or down.
Napi::Value TakeEvents(Call call) {
  const auto device = DeviceAt(call);
  auto events = Napi::Array::New(call.Env());
  for (ibv_async_event event; ibv_get_async_event(device->context(), &event) == 0;) {
    ibv_ack_async_event(&event);
    const bool up = event.event_type == IBV_EVENT_PORT_ACTIVE;
    auto entry = Napi::Object::New(call.Env());
    entry.Set("port", up || event.event_type == IBV_EVENT_PORT_ERR ? event.element.port_num : 0);
    entry.Set("up", up);
    events.Set(events.Length(), entry);
  }
  return events;
}

Napi::Value DescribeStatus(Call call) {
  return Napi::String::New(call.Env(), ibv_wc_status_str(static_cast<ibv_wc_status>(IntAt(call, 0))));
}

}  // namespace

void MakeNonBlocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

Device::Device(Napi::Env env, const std::string& name) {
  const std::unique_ptr<ibv_device*[], decltype(&ibv_free_device_list)> list(
      Created(env, "ibv_get_device_list", ibv_get_device_list(nullptr)), ibv_free_device_list);
  size_t index = 0;
  while (list[index] && name != ibv_get_device_name(list[index])) index++;
  if (!list[index]) throw SystemError(env, "ibv_get_device_list", ENODEV);
  context_.reset(Created(env, "ibv_open_device", ibv_open_device(list[index])));
  domain_.reset(Created(env, "ibv_alloc_pd", ibv_alloc_pd(context())));
  MakeNonBlocking(context()->async_fd);
}

Region Device::Register(char* start, size_t bytes, [[maybe_unused]] bool relaxed) const {
  int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
#ifdef IBV_ACCESS_OPTIONAL_FIRST
  if (relaxed) access |= IBV_ACCESS_RELAXED_ORDERING;
#endif
  return Region(ibv_reg_mr(domain(), start, bytes, access));
}

std::vector<std::shared_ptr<Device>> Device::AllOpen() {
  std::vector<std::shared_ptr<Device>> devices;
  const std::lock_guard lock(open_devices.mutex);
  for (const auto& [name, weak] : open_devices.by_name) {
    if (auto device = weak.lock()) devices.push_back(std::move(device));
  }
  return devices;
}

void ExportDevices(Napi::Object exports) {
  ExportNumber<OpenDevice>(exports, "openDevice");
  Export(exports, "queryPort", QueryPort);
  ExportNumber<EventDescriptor>(exports, "eventDescriptor");
  Export(exports, "takeEvents", TakeEvents);
  Export(exports, "describeStatus", DescribeStatus);
}

}  // namespace ringwire
