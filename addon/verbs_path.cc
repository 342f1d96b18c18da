#include "verbs_path.h"

#include <arpa/inet.h>

#include <chrono>
#include <thread>

namespace ringwire {
namespace {

// A work request's id holds its queue pair, this bit, and for a write the queue pair's running count.
constexpr uint64_t kReceive = 0x80;

uint32_t Field(Napi::Object object, const char* name) { return object.Get(name).As<Napi::Number>(); }

}  // namespace

Path::Path(Napi::Object options, const Device& device, ibv_comp_channel* channel, char* memory, size_t bytes,
           size_t rail)
    : board_(*reinterpret_cast<Board*>(memory)),
      words_(board_.rails[rail]),
      generation_(Field(options, "generation")),
      inline_bytes_(Field(options, "inlineBytes")) {
  const Napi::Env env = options.Env();
  const uint32_t count = Field(options, "queuePairs"), depth = Field(options, "depth");
  if (count > kMaxQueuePairs) throw SystemError(env, "queuePairs", ERANGE);
  words_.status = 0;
  for (size_t index = 0; index < kMaxQueuePairs; index++)
    words_.posted[index] = words_.completed[index].load();
  region_ = device.Register(memory, bytes, options.Get("relaxed").ToBoolean());
  Created(env, "ibv_reg_mr", region_.get());
  queue_.reset(
      Created(env, "ibv_create_cq", ibv_create_cq(device.context(), 2 * depth * count, this, channel, 0)));

  for (size_t index = 0; index < count; index++) {
    ibv_qp_init_attr shape{};
    shape.qp_type = IBV_QPT_RC;
    shape.send_cq = shape.recv_cq = queue_.get();
    shape.cap = {depth, depth, 1, 1, inline_bytes_};
    pairs_.emplace_back(Created(env, "ibv_create_qp", ibv_create_qp(device.domain(), &shape)));

    ibv_qp_attr init{};
    init.qp_state = IBV_QPS_INIT;
    init.port_num = Field(options, "port");
    init.pkey_index = Field(options, "pkeyIndex");
    init.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    const int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
    Succeeded(env, "ibv_modify_qp to INIT", ibv_modify_qp(pairs_[index].get(), &init, mask));
    for (size_t posted = 0; posted < depth; posted++) Succeeded(env, "ibv_post_recv", PostReceive(index));
  }
}

Napi::Object Path::Describe(Napi::Env env) const {
  auto numbers = Napi::Array::New(env);
  for (const auto& pair : pairs_) numbers.Set(numbers.Length(), pair->qp_num);
  auto result = Napi::Object::New(env);
  result.Set("numbers", numbers);
  result.Set("localKey", region_->lkey);
  result.Set("remoteKey", region_->rkey);
  return result;
}

Napi::Object Path::Query(Napi::Env env) const {
  ibv_qp_attr now{};
  ibv_qp_init_attr shape{};
  Succeeded(env, "ibv_query_qp",
            ibv_query_qp(pairs_[0].get(), &now,
                         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_PKEY_INDEX | IBV_QP_TIMEOUT, &shape));
  auto result = Napi::Object::New(env);
  result.Set("mtu", 128 << now.path_mtu);
  result.Set("pkeyIndex", now.pkey_index);
  result.Set("gidIndex", now.ah_attr.grh.sgid_index);
  result.Set("serviceLevel", now.ah_attr.sl);
  result.Set("trafficClass", now.ah_attr.grh.traffic_class);
  result.Set("ackTimeout", now.timeout);
  return result;
}

Route::Route(Napi::Object route) {
  ibv_qp_attr& next = attributes;
  next.path_mtu = static_cast<ibv_mtu>(__builtin_ctz(Field(route, "mtu")) - 7);
  next.rq_psn = Field(route, "remotePsn");
  next.sq_psn = Field(route, "psn");
  next.timeout = Field(route, "timeout");
  next.retry_cnt = Field(route, "retries");
  next.rnr_retry = 7;  // For ever.
  next.min_rnr_timer = 12;
  next.max_rd_atomic = next.max_dest_rd_atomic = 1;
  next.ah_attr.port_num = Field(route, "port");
  next.ah_attr.dlid = Field(route, "lid");
  next.ah_attr.sl = Field(route, "serviceLevel");
  next.ah_attr.is_global = route.Get("global").ToBoolean();
  next.ah_attr.grh.sgid_index = Field(route, "gidIndex");
  next.ah_attr.grh.traffic_class = Field(route, "trafficClass");
  next.ah_attr.grh.hop_limit = 255;
  if (inet_pton(AF_INET6, route.Get("gid").ToString().Utf8Value().c_str(), &next.ah_attr.grh.dgid) != 1) {
    throw SystemError(route.Env(), "gid", EINVAL);
  }
  const auto list = route.Get("numbers").As<Napi::Array>();
  for (uint32_t index = 0; index < list.Length(); index++)
    numbers.push_back(list.Get(index).As<Napi::Number>());
}

int Path::Connect(const Route& route) {
  constexpr int kToReceive = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int kToSend = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;
  if (route.numbers.size() != pairs_.size()) return EINVAL;
  ibv_qp_attr next = route.attributes;
  for (size_t index = 0; index < pairs_.size(); index++) {
    next.dest_qp_num = route.numbers[index];
    next.qp_state = IBV_QPS_RTR;
    if (const int error = ibv_modify_qp(pairs_[index].get(), &next, kToReceive)) return error;
    next.qp_state = IBV_QPS_RTS;
    if (const int error = ibv_modify_qp(pairs_[index].get(), &next, kToSend)) return error;
  }
  return 0;
}

void Path::Post(size_t queue_pair, const Write* writes, size_t count) {
  if (queue_pair >= pairs_.size() || count == 0 || count > kMaxBatch) return Fail(-ERANGE);
  ibv_send_wr requests[kMaxBatch], *refused;
  ibv_sge pieces[kMaxBatch];
  const uint64_t posted = words_.posted[queue_pair] += count;
  for (size_t index = 0; index < count; index++) {
    const Write& write = writes[index];
    const bool last = index + 1 == count;
    ibv_sge& piece = pieces[index] = {static_cast<uint64_t>(write.source), static_cast<uint32_t>(write.bytes),
                                      static_cast<uint32_t>(write.local_key)};
    ibv_send_wr& request = requests[index] = {};
    request.wr_id = posted << 32 | queue_pair;
    request.next = last ? nullptr : &request + 1;
    request.sg_list = &piece;
    request.num_sge = piece.length > 0;
    request.opcode = write.immediate < 0 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM;
    request.imm_data = htonl(static_cast<int64_t>(write.immediate));
    request.send_flags = last ? IBV_SEND_SIGNALED : 0;
    if (piece.length > 0 && piece.length <= inline_bytes_) request.send_flags |= IBV_SEND_INLINE;
    request.wr.rdma = {static_cast<uint64_t>(write.target), static_cast<uint32_t>(write.remote_key)};
  }
  if (const int error = ibv_post_send(pairs_[queue_pair].get(), requests, &refused)) Fail(-std::abs(error));
}

void Path::Poll() {
  constexpr int kAtOnce = 32;
  ibv_wc completions[kAtOnce];
  for (int count = kAtOnce; count == kAtOnce;) {
    count = ibv_poll_cq(queue_.get(), kAtOnce, completions);
    if (count < 0) Fail(-EIO);
    for (int index = 0; index < count; index++) Record(completions[index]);
  }
}

void Path::Arm() {
  if (!armed_ && ibv_req_notify_cq(queue_.get(), 0)) Fail(-EIO);
  armed_ = true;
}

void Path::Drain() {
  ibv_qp_attr stopped{};
  stopped.qp_state = IBV_QPS_ERR;
  uint32_t stopping = 0;
  for (size_t index = 0; index < pairs_.size(); index++) {
    if (ibv_modify_qp(pairs_[index].get(), &stopped, IBV_QP_STATE) == 0) stopping |= 1u << index;
  }
  // Receives complete in order, so none succeeds after the first that is flushed. A dead adapter flushes
  // none.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (Poll(); (stopping & ~flushed_) && std::chrono::steady_clock::now() < deadline; Poll()) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

int Path::PostReceive(size_t queue_pair) {
  ibv_recv_wr request{}, *refused;
  request.wr_id = kReceive | queue_pair;
  return ibv_post_recv(pairs_[queue_pair].get(), &request, &refused);
}

void Path::Record(const ibv_wc& completion) {
  const size_t queue_pair = completion.wr_id % kMaxQueuePairs;
  const bool received = completion.wr_id & kReceive;
  if (completion.status != IBV_WC_SUCCESS) {
    Fail(completion.status);
    if (received) flushed_ |= 1u << queue_pair;
  } else if (received) {
    const uint32_t immediate = ntohl(completion.imm_data);
    board_.arrivals[immediate & 0xff].store(immediate, std::memory_order_release);
    if (const int error = PostReceive(queue_pair)) Fail(-std::abs(error));
  } else {
    words_.completed[queue_pair].store(completion.wr_id >> 32, std::memory_order_release);
  }
}

void Path::Fail(int status) {
  if (words_.status == 0 || words_.status == IBV_WC_WR_FLUSH_ERR) words_.status = status;
}

}  // namespace ringwire
