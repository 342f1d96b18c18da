// A link's queue pairs on one rail, with their completion queue and registration.
#pragma once

#include <atomic>

#include "verbs_device.h"

namespace ringwire {

constexpr size_t kMaxRails = 4;
constexpr size_t kMaxQueuePairs = 16;
constexpr size_t kMaxBatch = 16;

// Completions are recorded here, at the start of a link's memory, so it does not matter which thread polls.
// lib/transports/verbs/layout.ts has the same layout.
struct Board {
  using Word = std::atomic<uint32_t>;
  struct Rail {
    // The first failure: a completion's status, or a negated errno.
    std::atomic<int32_t> status;
    // Running counts of each queue pair's work requests.
    Word posted[kMaxQueuePairs];
    Word completed[kMaxQueuePairs];
  };
  // The latest immediate value to arrive, for each value of its low byte.
  Word arrivals[256];
  Rail rails[kMaxRails];
};

// An RDMA write, as a row of a Float64Array. A negative `immediate` is none.
struct Write {
  double source, bytes, local_key, target, remote_key, immediate;
};

// The way to the peer's queue pairs.
struct Route {
  explicit Route(Napi::Object route);
  ibv_qp_attr attributes{};
  std::vector<uint32_t> numbers;
};

class Path {
 public:
  Path(Napi::Object options, const Device& device, ibv_comp_channel* channel, char* memory, size_t bytes,
       size_t rail);

  uint32_t generation() const { return generation_; }
  // The queue pairs' numbers and the memory's keys.
  Napi::Object Describe(Napi::Env env) const;
  // What the adapter says its first queue pair is using.
  Napi::Object Query(Napi::Env env) const;
  // Returns an errno. On RoCE it waits for the neighbour's address, for a second if there is none.
  int Connect(const Route& route);
  // Posts a chain, of which only the last is signalled.
  void Post(size_t queue_pair, const Write* writes, size_t count);
  void Poll();
  void Arm();
  void Disarm() { armed_ = false; }
  // Stops the queue pairs, and records everything that arrived before that.
  void Drain();

 private:
  int PostReceive(size_t queue_pair);
  void Record(const ibv_wc& completion);
  void Fail(int status);

  Board& board_;
  Board::Rail& words_;
  const uint32_t generation_;
  uint32_t inline_bytes_;
  bool armed_ = false;
  // A bit for each queue pair whose receives have begun to fail.
  uint32_t flushed_ = 0;
  Region region_;
  Owned<ibv_cq, ibv_destroy_cq> queue_;
  std::vector<Owned<ibv_qp, ibv_destroy_qp>> pairs_;
};

}  // namespace ringwire
