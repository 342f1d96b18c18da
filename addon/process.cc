// What the launcher needs of processes and Node does not offer.
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "module.h"

namespace ringwire {
namespace {

// setAllowedCores(cores): binds the calling thread, and so the processes that it starts.
void SetAllowedCores(Call call) {
  const auto list = call[0].As<Napi::Array>();
  std::vector<cpu_set_t> sets(1);
  for (uint32_t i = 0; i < list.Length(); i++) {
    const size_t core = list.Get(i).As<Napi::Number>().Uint32Value();
    sets.resize(std::max(sets.size(), core / CPU_SETSIZE + 1));
    CPU_SET(core % CPU_SETSIZE, &sets[core / CPU_SETSIZE]);
  }
  Check(call.Env(), "sched_setaffinity", sched_setaffinity(0, sets.size() * sizeof(cpu_set_t), sets.data()));
}

// dieWith(socket): has the kernel kill this process's group once the socket's other end closes or is
// written to. Unlike a parent-death signal, that also reaches the process's children.
void DieWith(Call call) {
  const int fd = IntAt(call, 0);
  Check(call.Env(), "fcntl", fcntl(fd, F_SETOWN, -getpid()));
  Check(call.Env(), "fcntl", fcntl(fd, F_SETSIG, SIGKILL));
  Check(call.Env(), "fcntl", fcntl(fd, F_SETFL, O_ASYNC));
  pollfd closed_already{fd, POLLIN, 0};
  if (poll(&closed_already, 1, 0) > 0) raise(SIGKILL);
}

}  // namespace

void ExportProcess(Napi::Object exports) {
  Export(exports, "setAllowedCores", SetAllowedCores);
  Export(exports, "dieWith", DieWith);
}

}  // namespace ringwire
