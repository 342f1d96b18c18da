// A PMIx client, on the system's libpmix. It is an addon of its own, so that the core needs no libpmix.
//
// libpmix's calls block, some without limit. Each runs on a detached thread, which JavaScript can stop
// waiting for: one of libuv's pool would hold up the process's exit.
#include <pmix.h>
#include <sys/eventfd.h>

#include <atomic>
#include <thread>

#include "handles.h"

namespace ringwire {
namespace {

// libpmix has one client per process.
pmix_proc_t self;

struct Task : Descriptor {
  explicit Task(int bell) : Descriptor(bell), bell(bell) {}
  const int bell;
  std::atomic<bool> done = false;
  pmix_status_t status = PMIX_SUCCESS;
  std::string bytes;
  uint32_t number = 0;
};

// Returns { task, bell }. The bell is readable once `work` is done.
template <typename Work>
Napi::Value Start(Call call, Work work) {
  const auto task = std::make_shared<Task>(Check(call.Env(), "eventfd", eventfd(0, EFD_CLOEXEC)));
  try {
    std::thread([task, work] {
      task->status = work(*task);
      task->done = true;
      eventfd_write(task->bell, 1);
    }).detach();
  } catch (const std::system_error& error) {
    throw SystemError(call.Env(), "pthread_create", error.code().value());
  }
  auto started = Napi::Object::New(call.Env());
  started.Set("task", Handles::Add(task));
  started.Set("bell", task->bell);
  return started;
}

// outcome(task): undefined while it runs.
Napi::Value Outcome(Call call) {
  const auto task = Handles::Get<Task>(call.Env(), IntAt(call, 0));
  if (!task->done) return call.Env().Undefined();
  auto outcome = Napi::Object::New(call.Env());
  if (task->status != PMIX_SUCCESS) outcome.Set("error", PMIx_Error_string(task->status));
  outcome.Set("bytes", Napi::Buffer<char>::Copy(call.Env(), task->bytes.data(), task->bytes.size()));
  outcome.Set("number", task->number);
  return outcome;
}

pmix_info_t Flag(const char* key) {
  pmix_info_t info{};
  std::strncpy(info.key, key, PMIX_MAX_KEYLEN);
  info.value.type = PMIX_BOOL;
  info.value.data.flag = true;
  return info;
}

pmix_status_t Read(Task& task, pmix_rank_t rank, const std::string& key) {
  pmix_proc_t owner = self;
  owner.rank = rank;
  // The fence has brought every value, so a missing one is not worth waiting for.
  const pmix_info_t immediate = Flag(PMIX_IMMEDIATE);
  pmix_value_t* value = nullptr;
  if (const pmix_status_t status = PMIx_Get(&owner, key.c_str(), &immediate, 1, &value)) return status;
  if (value->type == PMIX_UINT32) task.number = value->data.uint32;
  if (value->type == PMIX_BYTE_OBJECT) task.bytes.assign(value->data.bo.bytes, value->data.bo.size);
  PMIX_VALUE_RELEASE(value);
  return PMIX_SUCCESS;
}

// Gives the job's name in `bytes` and the rank in `number`.
Napi::Value Init(Call call) {
  return Start(call, [](Task& task) {
    const pmix_status_t status = PMIx_Init(&self, nullptr, 0);
    task.bytes = self.nspace;
    task.number = self.rank;
    return status;
  });
}

Napi::Value JobSize(Call call) {
  return Start(call, [](Task& task) { return Read(task, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE); });
}

// put(key, bytes)
Napi::Value Put(Call call) {
  const auto array = call[1].As<Napi::Uint8Array>();
  const std::string bytes(array.Data(), array.Data() + array.ByteLength());
  return Start(call, [key = TextAt(call, 0), bytes](Task&) {
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {const_cast<char*>(bytes.data()), bytes.size()};
    return PMIx_Put(PMIX_GLOBAL, key.c_str(), &value);
  });
}

Napi::Value Fence(Call call) {
  return Start(call, [](Task&) {
    if (const pmix_status_t status = PMIx_Commit()) return status;
    const pmix_info_t collect = Flag(PMIX_COLLECT_DATA);
    return PMIx_Fence(nullptr, 0, &collect, 1);
  });
}

// get(rank, key)
Napi::Value Get(Call call) {
  return Start(call,
               [rank = IntAt(call, 0), key = TextAt(call, 1)](Task& task) { return Read(task, rank, key); });
}

Napi::Value Abort(Call call) {
  return Start(call, [reason = TextAt(call, 0)](Task&) { return PMIx_Abort(1, reason.c_str(), nullptr, 0); });
}

Napi::Value Finalize(Call call) {
  return Start(call, [](Task&) { return PMIx_Finalize(nullptr, 0); });
}

Napi::Object Initialize(Napi::Env, Napi::Object exports) {
  Handles::ExportTo(exports);
  Export(exports, "outcome", Outcome);
  Export(exports, "init", Init);
  Export(exports, "jobSize", JobSize);
  Export(exports, "put", Put);
  Export(exports, "fence", Fence);
  Export(exports, "get", Get);
  Export(exports, "abort", Abort);
  Export(exports, "finalize", Finalize);
  return exports;
}

}  // namespace

NODE_API_MODULE(ringwire_pmix, Initialize)

}  // namespace ringwire
