#include "verbs_bundle.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

namespace ringwire {
namespace {

// The bundle in a call's first argument, locked. The second argument, where there is one, is a rail.
class Locked {
 public:
  explicit Locked(Call call)
      : call_(call), bundle_(Handles::Get<Bundle>(call.Env(), IntAt(call, 0))), lock_(bundle_->mutex) {}

  Bundle* operator->() const { return bundle_.get(); }

  size_t RailIndex() const {
    const size_t index = SizeAt(call_, 1);
    if (index >= bundle_->rails.size()) throw SystemError(call_.Env(), "rail", ERANGE);
    return index;
  }
  std::shared_ptr<Path>& path() const { return bundle_->rails[RailIndex()].path; }

  int Adopt(const char* action, int fd) const {
    bundle_->descriptors.push_back(std::make_unique<Descriptor>(Check(call_.Env(), action, fd)));
    return fd;
  }

 private:
  Call call_;
  const std::shared_ptr<Bundle> bundle_;
  const std::lock_guard<std::mutex> lock_;
};

// createBundle(bytes, devices): a rail for each device.
Napi::Value CreateBundle(Call call) {
  const Napi::Env env = call.Env();
  const auto bundle = std::make_shared<Bundle>();
  const auto devices = call[1].As<Napi::Array>();
  const size_t bytes = bundle->bytes = SizeAt(call, 0);
  if (devices.Length() > kMaxRails || bytes < sizeof(Board)) throw SystemError(env, "createBundle", ERANGE);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw SystemError(env, "mmap");
  bundle->memory = {static_cast<char*>(start), [bytes](char* mapped) { munmap(mapped, bytes); }};
  // After a fork, a write would move this process off the pages that the adapter uses.
  madvise(start, bytes, MADV_DONTFORK);

  auto channels = Napi::Array::New(env);
  for (uint32_t rail = 0; rail < devices.Length(); rail++) {
    const auto device = Handles::Get<Device>(env, devices.Get(rail).As<Napi::Number>());
    auto* channel = Created(env, "ibv_create_comp_channel", ibv_create_comp_channel(device->context()));
    bundle->devices.push_back(device);
    bundle->rails.emplace_back().channel.reset(channel);
    MakeNonBlocking(channel->fd);
    channels.Set(rail, channel->fd);
  }
  auto result = Napi::Object::New(env);
  result.Set("address", ToAddress(start));
  result.Set("channels", channels);
  result.Set("handle", Handles::Add(bundle));
  return result;
}

int Share(Call call) { return Handles::Add(Handles::Get<Bundle>(call.Env(), IntAt(call, 0))); }

int AddBell(Call call) { return Locked(call).Adopt("eventfd", eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }

// addSocket(bundle, fd): a second descriptor for the socket.
int AddSocket(Call call) { return Locked(call).Adopt("dup", fcntl(IntAt(call, 1), F_DUPFD_CLOEXEC, 0)); }

void SilenceBell(Call call) {
  eventfd_t rings;
  eventfd_read(IntAt(call, 0), &rings);
}

// createPath(bundle, rail, options). The lock is not held for the slow part, so the other rails go on.
Napi::Value CreatePath(Call call) {
  const auto bundle = Handles::Get<Bundle>(call.Env(), IntAt(call, 0));
  const size_t rail = Locked(call).RailIndex();
  auto path =
      std::make_shared<Path>(call[2].As<Napi::Object>(), *bundle->devices[rail],
                             bundle->rails[rail].channel.get(), bundle->memory.get(), bundle->bytes, rail);
  const Locked locked(call);
  if (bundle->closed) throw SystemError(call.Env(), "createPath", ECANCELED);
  locked.path() = std::move(path);
  return locked.path()->Describe(call.Env());
}

// Connects on a thread of the pool, so that a rail with no route holds up nothing else.
class Connecting : public Napi::AsyncWorker {
 public:
  explicit Connecting(Call call)
      : AsyncWorker(call.Env()),
        result(call.Env()),
        route_(call[2].As<Napi::Object>()),
        bundle_(Handles::Get<Bundle>(call.Env(), IntAt(call, 0))),
        path_(Locked(call).path()) {}

  const Napi::Promise::Deferred result;

 private:
  void Execute() override {
    error_ = path_ ? path_->Connect(route_) : ECANCELED;
    // If the path has been stopped meanwhile, this destroys it.
    const std::lock_guard lock(bundle_->mutex);
    path_.reset();
  }

  void OnOK() override {
    if (error_)
      result.Reject(SystemError(Env(), "ibv_modify_qp", error_).Value());
    else
      result.Resolve(Env().Undefined());
  }

  const Route route_;
  const std::shared_ptr<Bundle> bundle_;
  std::shared_ptr<Path> path_;
  int error_ = 0;
};

// connectPath(bundle, rail, route): a promise.
Napi::Value ConnectPath(Call call) {
  auto* work = new Connecting(call);  // It deletes itself.
  work->Queue();
  return work->result.Promise();
}

// queryPath(bundle, rail): undefined while it has no queue pairs.
Napi::Value QueryPath(Call call) {
  const Locked bundle(call);
  return bundle.path() ? bundle.path()->Query(call.Env()) : call.Env().Undefined();
}

// stopPath(bundle, rail)
void StopPath(Call call) {
  const Locked bundle(call);
  if (bundle.path()) bundle.path()->Drain();
  bundle.path().reset();
}

// post(bundle, rail, generation, queuePair, writes, count): false if that generation of the path has gone.
Napi::Value Post(Call call) {
  const Locked bundle(call);
  Path* path = bundle.path().get();
  const auto writes = call[4].As<Napi::Float64Array>();
  const size_t count = SizeAt(call, 5);
  if (count > writes.ByteLength() / sizeof(Write)) throw SystemError(call.Env(), "post", ERANGE);
  const bool live = path && path->generation() == SizeAt(call, 2);
  if (live) path->Post(SizeAt(call, 3), reinterpret_cast<const Write*>(writes.Data()), count);
  return Napi::Boolean::New(call.Env(), live);
}

template <void (Path::*Action)()>
void OnEveryPath(Call call) {
  const Locked bundle(call);
  for (const auto& rail : bundle->rails) {
    if (rail.path) (*rail.path.*Action)();
  }
}

// takeNotices(bundle, rail): empties the rail's completion channel.
void TakeNotices(Call call) {
  const Locked bundle(call);
  ibv_comp_channel* channel = bundle->rails[bundle.RailIndex()].channel.get();
  ibv_cq* queue;
  for (void* path; ibv_get_cq_event(channel, &queue, &path) == 0;) {
    ibv_ack_cq_events(queue, 1);
    static_cast<Path*>(path)->Disarm();
  }
}

// Destroys the queue pairs, for good: no write lands after this.
void CloseBundle(Call call) {
  const Locked bundle(call);
  bundle->closed = true;
  for (auto& rail : bundle->rails) rail.path.reset();
}

}  // namespace

void ExportBundles(Napi::Object exports) {
  Export(exports, "createBundle", CreateBundle);
  ExportNumber<Share>(exports, "share");
  ExportNumber<AddBell>(exports, "addBell");
  ExportNumber<AddSocket>(exports, "addSocket");
  Export(exports, "silenceBell", SilenceBell);
  Export(exports, "createPath", CreatePath);
  Export(exports, "connectPath", ConnectPath);
  Export(exports, "queryPath", QueryPath);
  Export(exports, "stopPath", StopPath);
  Export(exports, "post", Post);
  Export(exports, "poll", OnEveryPath<&Path::Poll>);
  Export(exports, "arm", OnEveryPath<&Path::Arm>);
  Export(exports, "takeNotices", TakeNotices);
  Export(exports, "closeBundle", CloseBundle);
}

}  // namespace ringwire
