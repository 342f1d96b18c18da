// Addresses, mappings and the anonymous files that ranks on one host share.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>

#include "handles.h"
#include "module.h"

namespace ringwire {
namespace {

class Mapping : public Resource {
 public:
  Mapping(Napi::Env env, int fd, size_t bytes, bool writable) : bytes_(bytes) {
    const int flags = (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | MAP_NORESERVE;
    void* start = mmap(nullptr, bytes, PROT_READ | (writable ? PROT_WRITE : 0), flags, fd, 0);
    if (start == MAP_FAILED) throw SystemError(env, "mmap");
    start_ = static_cast<char*>(start);
    // A forked child has no use for it, and pages registered with an adapter must not be copied on write.
    madvise(start, bytes, MADV_DONTFORK);
  }
  ~Mapping() override { munmap(start_, bytes_); }

  char* At(Napi::Env env, size_t offset, size_t bytes) const {
    if (offset > bytes_ || bytes > bytes_ - offset) throw SystemError(env, "mapping", ERANGE);
    return start_ + offset;
  }

 private:
  char* start_;
  const size_t bytes_;
};

double AddressOf(Call call) {
  void* data = nullptr;
  if (napi_get_typedarray_info(call.Env(), call[0], nullptr, nullptr, &data, nullptr, nullptr) != napi_ok) {
    throw Napi::TypeError::New(call.Env(), "expected a typed array");
  }
  return ToAddress(data);
}

// createSharedFile(bytes). It cannot shrink, so no mapping of it can fault.
int CreateSharedFile(Call call) {
  const Napi::Env env = call.Env();
  const int fd = Check(env, "memfd_create", memfd_create("ringwire", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (ftruncate(fd, SizeAt(call, 0)) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0) {
    return Handles::AdoptDescriptor(fd);
  }
  const Descriptor unusable(fd);
  throw SystemError(env, "ftruncate");
}

double FileSize(Call call) {
  struct stat status;
  Check(call.Env(), "fstat", fstat(IntAt(call, 0), &status));
  return status.st_size;
}

// commit(fd, offset, bytes): claims the pages now, so that a shortage is an error and not a signal later.
void Commit(Call call) {
  int result;
  do result = fallocate(IntAt(call, 0), 0, SizeAt(call, 1), SizeAt(call, 2));
  while (result < 0 && errno == EINTR);
  Check(call.Env(), "fallocate", result);
}

// map(fd or -1, bytes, writable)
int Map(Call call) {
  return Handles::Add(
      std::make_shared<Mapping>(call.Env(), IntAt(call, 0), SizeAt(call, 1), call[2].ToBoolean()));
}

double MappedAddress(Call call) {
  return ToAddress(Handles::Get<Mapping>(call.Env(), IntAt(call, 0))->At(call.Env(), 0, 0));
}

// view(address, bytes): valid only while that memory is.
Napi::Value View(Call call) {
  return Napi::ArrayBuffer::New(call.Env(), PointerAt(call, 0), SizeAt(call, 1));
}

// Node-API refuses whatever could run JavaScript once the thread is being torn down.
bool IsEnding(Napi::Env env) {
  napi_value result;
  return napi_coerce_to_bool(env, env.Undefined(), &result) != napi_ok;
}

// lease(mapping, offset, bytes): a buffer that keeps the mapping alive.
// When its memory is collected, the offset is queued for endedLeases().
thread_local std::vector<double> ended_leases;

Napi::Value Lease(Call call) {
  auto mapping = Handles::Get<Mapping>(call.Env(), IntAt(call, 0));
  const size_t offset = SizeAt(call, 1), bytes = SizeAt(call, 2);
  char* start = mapping->At(call.Env(), offset, bytes);
  // Freeing the pages here, and not in JavaScript, needs no further turn of the event loop.
  const auto end = [mapping, offset, bytes](Napi::Env env, void* data) {
    // A thread may end in mid-call, while peers read what it has lent. Those pages go with the file.
    if (!IsEnding(env)) madvise(data, bytes, MADV_REMOVE);
    Napi::MemoryManagement::AdjustExternalMemory(env, -static_cast<int64_t>(bytes));
    ended_leases.push_back(offset);
  };
  Napi::MemoryManagement::AdjustExternalMemory(call.Env(), bytes);
  return Napi::ArrayBuffer::New(call.Env(), start, bytes, end);
}

Napi::Value EndedLeases(Call call) {
  auto offsets = Napi::Array::New(call.Env());
  for (const double offset : std::exchange(ended_leases, {})) offsets.Set(offsets.Length(), offset);
  return offsets;
}

}  // namespace

void ExportMemory(Napi::Object exports) {
  ExportNumber<AddressOf>(exports, "addressOf");
  ExportNumber<CreateSharedFile>(exports, "createSharedFile");
  ExportNumber<FileSize>(exports, "fileSize");
  Export(exports, "commit", Commit);
  ExportNumber<Map>(exports, "map");
  ExportNumber<MappedAddress>(exports, "mappedAddress");
  Export(exports, "view", View);
  Export(exports, "lease", Lease);
  Export(exports, "endedLeases", EndedLeases);
}

}  // namespace ringwire
