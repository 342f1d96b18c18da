// Ways to wait for descriptors: blocking in epoll, or on the calling thread's event loop.
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "handles.h"
#include "module.h"

namespace ringwire {
namespace {

int CreatePoller(Call call) {
  return Handles::AdoptDescriptor(Check(call.Env(), "epoll_create", epoll_create1(EPOLL_CLOEXEC)));
}

// addToPoller(poller, fd, alsoWritable). Edge-triggered, so data that no call wants yet wakes nobody twice.
void AddToPoller(Call call) {
  epoll_event event{};
  event.events = EPOLLET | EPOLLIN | EPOLLRDHUP | (call[2].ToBoolean() ? +EPOLLOUT : 0u);
  event.data.fd = IntAt(call, 1);
  Check(call.Env(), "epoll_ctl", epoll_ctl(IntAt(call, 0), EPOLL_CTL_ADD, event.data.fd, &event));
}

// poll(poller, timeoutMs, ready): fills `ready` with descriptors and returns their number.
int Poll(Call call) {
  constexpr size_t kMaxEvents = 64;
  epoll_event events[kMaxEvents];
  auto ready = call[2].As<Napi::Int32Array>();
  const int count =
      epoll_wait(IntAt(call, 0), events, std::min(kMaxEvents, ready.ElementLength()), IntAt(call, 1));
  if (count < 0 && errno == EINTR) return 0;
  Check(call.Env(), "epoll_wait", count);
  for (int i = 0; i < count; i++) ready[i] = events[i].data.fd;
  return count;
}

// A bell is only ever polled by its edges, so it needs no reading.
int CreateBell(Call call) {
  return Handles::AdoptDescriptor(Check(call.Env(), "eventfd", eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
}

// Calls back from the event loop when a descriptor is ready, once for each `expect`.
class Watcher : public Napi::ObjectWrap<Watcher> {
 public:
  static Napi::Function Define(Napi::Env env) {
    return DefineClass(
        env, "Watcher",
        {InstanceMethod<&Watcher::Expect>("expect"), InstanceMethod<&Watcher::Close>("close")});
  }

  // new Watcher(fd, callback). It lives until it is closed.
  explicit Watcher(Call call) : ObjectWrap(call), context_(call.Env(), "ringwire") {
    uv_loop_t* loop = nullptr;
    napi_get_uv_event_loop(call.Env(), &loop);
    auto poll = std::make_unique<Poll>();
    if (const int error = uv_poll_init(loop, poll.get(), IntAt(call, 0))) {
      throw SystemError(call.Env(), "uv_poll_init", -error);
    }
    poll_ = poll.release();
    poll_->data = this;
    callback_ = Napi::Persistent(call[1].As<Napi::Function>());
    const auto on_teardown = [](napi_async_cleanup_hook_handle, void* data) {
      auto* open = static_cast<Poll*>(data);
      if (open->data) static_cast<Watcher*>(open->data)->Stop();
    };
    napi_add_async_cleanup_hook(call.Env(), on_teardown, poll_, &poll_->teardown);
    Ref();
  }

  ~Watcher() override { Stop(); }

 private:
  // The thread's teardown waits for `teardown`, so that the addon is not unloaded before libuv is done with
  // it.
  struct Poll : uv_poll_t {
    napi_async_cleanup_hook_handle teardown;
  };

  // expect(readable, writable)
  void Expect(Call call) {
    if (!poll_) return;
    const int events = (call[0].ToBoolean() ? UV_READABLE : 0) | (call[1].ToBoolean() ? UV_WRITABLE : 0);
    uv_poll_start(poll_, events, OnReady);
  }

  static void OnReady(uv_poll_t* poll, int, int) {
    uv_poll_stop(poll);
    auto* self = static_cast<Watcher*>(poll->data);
    const Napi::Env env = self->Env();
    const Napi::HandleScope scope(env);
    napi_value error;
    if (napi_make_callback(env, self->context_, self->Value(), self->callback_.Value(), 0, nullptr,
                           nullptr) != napi_ok &&
        napi_get_and_clear_last_exception(env, &error) == napi_ok && Napi::Value(env, error).IsObject()) {
      napi_fatal_exception(env, error);
    }
  }

  void Close(Call) {
    if (!poll_) return;
    Stop();
    callback_.Reset();
    Unref();
  }

  void Stop() {
    if (!poll_) return;
    poll_->data = nullptr;
    uv_close(reinterpret_cast<uv_handle_t*>(static_cast<uv_poll_t*>(poll_)), [](uv_handle_t* handle) {
      const std::unique_ptr<Poll> closed(static_cast<Poll*>(reinterpret_cast<uv_poll_t*>(handle)));
      napi_remove_async_cleanup_hook(closed->teardown);
    });
    poll_ = nullptr;
  }

  Poll* poll_ = nullptr;
  Napi::FunctionReference callback_;
  Napi::AsyncContext context_;
};

// The cores that this thread may run on.
Napi::Value AllowedCores(Call call) {
  constexpr int kMaxCores = 8192;
  cpu_set_t allowed[kMaxCores / CPU_SETSIZE];
  Check(call.Env(), "sched_getaffinity", sched_getaffinity(0, sizeof allowed, allowed));
  auto cores = Napi::Array::New(call.Env());
  for (int core = 0; core < kMaxCores; core++) {
    if (CPU_ISSET_S(core, sizeof allowed, allowed)) cores.Set(cores.Length(), core);
  }
  return cores;
}

void YieldCore(double*) { sched_yield(); }

}  // namespace

void ExportWaiting(Napi::Object exports) {
  ExportNumber<CreatePoller>(exports, "createPoller");
  Export(exports, "addToPoller", AddToPoller);
  ExportNumber<Poll>(exports, "poll");
  ExportNumber<CreateBell>(exports, "createBell");
  Export(exports, "ringBell", [](Call call) { eventfd_write(IntAt(call, 0), 1); });
  Export(exports, "allowedCores", AllowedCores);
  ExportHot<YieldCore>(exports, "yieldCore");
  exports.Set("Watcher", Watcher::Define(exports.Env()));
}

}  // namespace ringwire
