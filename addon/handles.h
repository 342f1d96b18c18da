// The process-wide table of native resources. JavaScript holds integer handles, which cross threads.
#pragma once

#include <unistd.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "binding.h"

namespace ringwire {

class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
};

class Descriptor : public Resource {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() override { close(number_); }

 private:
  const int number_;
};

// Each resource has an owner: the thread that called init(). The threads that it starts work on its behalf.
// What is still open when the owner ends is released, so a terminated worker leaks nothing.
class Handles {
 public:
  // A descriptor's handle is its own number.
  static int AdoptDescriptor(int number) {
    const std::lock_guard lock(table().mutex);
    table().entries[number] = {owner_, std::make_shared<Descriptor>(number)};
    return number;
  }

  static int Add(std::shared_ptr<Resource> resource) {
    const std::lock_guard lock(table().mutex);
    int& handle = table().last_handle;
    do handle = handle == INT32_MIN ? -1 : handle - 1;
    while (table().entries.count(handle));
    table().entries[handle] = {owner_, std::move(resource)};
    return handle;
  }

  template <typename Kind>
  static std::shared_ptr<Kind> Get(Napi::Env env, int handle) {
    const std::lock_guard lock(table().mutex);
    const auto entry = table().entries.find(handle);
    auto resource =
        entry == table().entries.end() ? nullptr : std::dynamic_pointer_cast<Kind>(entry->second.resource);
    if (!resource) throw SystemError(env, "handle " + std::to_string(handle), EBADF);
    return resource;
  }

  static void ExportTo(Napi::Object exports) {
    Export(exports, "release", [](Call call) { Release(IntAt(call, 0)); });
    // setOwner(owner, isOwner)
    Export(exports, "setOwner", [](Call call) {
      owner_ = IntAt(call, 0);
      if (call[1].ToBoolean()) call.Env().AddCleanupHook([owner = owner_] { ReleaseAllOf(owner); });
    });
  }

 private:
  struct Entry {
    int owner;
    std::shared_ptr<Resource> resource;
  };
  struct Table {
    std::mutex mutex;
    std::map<int, Entry> entries;
    int last_handle = 0;
  };

  // Never destroyed: other threads may still be using it while the process exits.
  static Table& table() {
    static Table& instance = *new Table;
    return instance;
  }

  static void Release(int handle) {
    std::shared_ptr<Resource> released;  // Destroyed after the lock is gone.
    const std::lock_guard lock(table().mutex);
    if (auto node = table().entries.extract(handle)) released = std::move(node.mapped().resource);
  }

  static void ReleaseAllOf(int owner) {
    std::vector<int> owned;
    {
      const std::lock_guard lock(table().mutex);
      for (const auto& [handle, entry] : table().entries) {
        if (entry.owner == owner) owned.push_back(handle);
      }
    }
    for (const int handle : owned) Release(handle);
  }

  static inline thread_local int owner_ = 0;
};

}  // namespace ringwire
