// Non-blocking stream sockets. Unlike node:net's, they move during a blocking call and cross threads.
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "handles.h"
#include "module.h"

namespace ringwire {
namespace {

constexpr size_t kMaxPassedDescriptors = 4;

struct Address {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

// "@name" is an abstract Unix address; anything else is a numeric IP address.
Address ParseAddress(Napi::Env env, const std::string& host, int port) {
  Address address;
  if (host[0] == '@') {
    auto* local = reinterpret_cast<sockaddr_un*>(&address.storage);
    if (host.size() > sizeof local->sun_path) throw SystemError(env, host, ENAMETOOLONG);
    local->sun_family = AF_UNIX;
    host.copy(local->sun_path + 1, host.size() - 1, 1);
    address.length = offsetof(sockaddr_un, sun_path) + host.size();
    return address;
  }
  addrinfo hints{}, *found = nullptr;
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    throw SystemError(env, host, EINVAL);
  address.length = found->ai_addrlen;
  std::memcpy(&address.storage, found->ai_addr, address.length);
  freeaddrinfo(found);
  return address;
}

// Opens a socket for the call's (host, port), and closes it again if `use` fails.
template <typename Use>
int OpenSocket(Call call, const char* action, Use use) {
  Address address = ParseAddress(call.Env(), TextAt(call, 0), IntAt(call, 1));
  const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
  const int fd = Check(call.Env(), "socket", socket(address.storage.ss_family, type, 0));
  if (use(fd, address)) return Handles::AdoptDescriptor(fd);
  const int error = errno;
  close(fd);
  throw SystemError(call.Env(), action, error);
}

// bind(host, port, reuseAddress)
int Bind(Call call) {
  return OpenSocket(call, "bind", [&](int fd, Address& address) {
    const int no = 0, reuse = call[2].ToBoolean();
    if (address.storage.ss_family == AF_INET6) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    return bind(fd, address.get(), address.length) == 0;
  });
}

int Connect(Call call) {
  return OpenSocket(call, "connect", [](int fd, Address& address) {
    return connect(fd, address.get(), address.length) == 0 || errno == EINPROGRESS;
  });
}

void FinishConnect(Call call) {
  int error = 0;
  socklen_t length = sizeof error;
  Check(call.Env(), "getsockopt", getsockopt(IntAt(call, 0), SOL_SOCKET, SO_ERROR, &error, &length));
  if (error) throw SystemError(call.Env(), "connect", error);
}

int Accept(Call call) {
  const int fd = accept4(IntAt(call, 0), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)) return -1;
  return Handles::AdoptDescriptor(Check(call.Env(), "accept", fd));
}

int LocalPort(Call call) {
  Address address;
  Check(call.Env(), "getsockname", getsockname(IntAt(call, 0), address.get(), &address.length));
  // The port has the same place in both IP families.
  return ntohs(reinterpret_cast<sockaddr_in*>(&address.storage)->sin_port);
}

uid_t PeerUser(Call call) {
  ucred peer{};
  socklen_t length = sizeof peer;
  Check(call.Env(), "getsockopt", getsockopt(IntAt(call, 0), SOL_SOCKET, SO_PEERCRED, &peer, &length));
  return peer.uid;
}

void SetSocketOption(Call call) {
  static const std::map<std::string, std::pair<int, int>> options = {
      {"noDelay", {IPPROTO_TCP, TCP_NODELAY}},
      {"keepAlive", {SOL_SOCKET, SO_KEEPALIVE}},
      {"keepIdleSeconds", {IPPROTO_TCP, TCP_KEEPIDLE}},
      {"keepIntervalSeconds", {IPPROTO_TCP, TCP_KEEPINTVL}},
      {"userTimeoutMs", {IPPROTO_TCP, TCP_USER_TIMEOUT}},
  };
  const auto option = options.find(TextAt(call, 1));
  if (option == options.end()) throw SystemError(call.Env(), "setsockopt", ENOPROTOOPT);
  const auto [level, name] = option->second;
  const int value = IntAt(call, 2);
  Check(call.Env(), "setsockopt", setsockopt(IntAt(call, 0), level, name, &value, sizeof value));
}

// Best effort: the socket keeps the system's default if this one is not allowed.
void SetCongestionControl(Call call) {
  const std::string name = TextAt(call, 1);
  setsockopt(IntAt(call, 0), IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size());
}

// What a live TCP connection has yet to deliver. 0 for any other socket.
int UnacknowledgedBytes(Call call) {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (getsockopt(IntAt(call, 0), IPPROTO_TCP, TCP_INFO, &info, &length) || info.tcpi_state == TCP_CLOSE)
    return 0;
  int bytes = 0;
  return ioctl(IntAt(call, 0), SIOCOUTQ, &bytes) ? 0 : bytes;
}

// Bytes moved, 0 if the call would block, or a negated errno. The end of the stream is EPIPE.
double Outcome(ssize_t result) {
  if (result > 0) return result;
  if (result == 0) return -EPIPE;
  return errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

// A message of the two pieces in (fd, address, bytes, address, bytes).
struct Pieces {
  explicit Pieces(const double* args)
      : pieces{{ToPointer(args[1]), static_cast<size_t>(args[2])},
               {ToPointer(args[3]), static_cast<size_t>(args[4])}} {
    message.msg_iov = pieces;
    message.msg_iovlen = 2;
  }
  iovec pieces[2];
  msghdr message{};
};

void Send(double* args) {
  const Pieces out(args);
  const int fd = args[0];
  args[0] = Outcome(args[4] ? sendmsg(fd, &out.message, MSG_NOSIGNAL)
                            : send(fd, out.pieces[0].iov_base, out.pieces[0].iov_len, MSG_NOSIGNAL));
}

void Receive(double* args) {
  Pieces in(args);
  const int fd = args[0];
  args[0] = Outcome(args[4] ? recvmsg(fd, &in.message, 0)
                            : recv(fd, in.pieces[0].iov_base, in.pieces[0].iov_len, 0));
}

// A message of one array, with room for descriptors.
struct Parcel {
  explicit Parcel(Napi::Uint8Array bytes) : piece{bytes.Data(), bytes.ByteLength()} {
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    message.msg_control = control;
  }
  iovec piece;
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxPassedDescriptors * sizeof(int))]{};
  msghdr message{};
};

// sendParcel(fd, bytes, descriptors)
double SendParcel(Call call) {
  Parcel parcel(call[1].As<Napi::Uint8Array>());
  const auto descriptors = call[2].As<Napi::Array>();
  if (descriptors.Length() > kMaxPassedDescriptors) return -E2BIG;
  if (const size_t bytes = descriptors.Length() * sizeof(int)) {
    parcel.message.msg_controllen = CMSG_SPACE(bytes);
    cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
    header->cmsg_len = CMSG_LEN(bytes);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    for (uint32_t i = 0; i < descriptors.Length(); i++) {
      reinterpret_cast<int*>(CMSG_DATA(header))[i] = descriptors.Get(i).As<Napi::Number>();
    }
  }
  return Outcome(sendmsg(IntAt(call, 0), &parcel.message, MSG_NOSIGNAL));
}

// receiveParcel(fd, bytes, descriptors): appends what was passed to `descriptors`.
double ReceiveParcel(Call call) {
  Parcel parcel(call[1].As<Napi::Uint8Array>());
  parcel.message.msg_controllen = sizeof parcel.control;
  const double outcome = Outcome(recvmsg(IntAt(call, 0), &parcel.message, MSG_CMSG_CLOEXEC));
  if (outcome <= 0) return outcome;
  const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  if (header && header->cmsg_type == SCM_RIGHTS) {
    auto descriptors = call[2].As<Napi::Array>();
    for (size_t i = 0; i < (header->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
      const int passed = reinterpret_cast<const int*>(CMSG_DATA(header))[i];
      descriptors.Set(descriptors.Length(), Handles::AdoptDescriptor(passed));
    }
  }
  return parcel.message.msg_flags & MSG_CTRUNC ? -EMFILE : outcome;
}

}  // namespace

void ExportSockets(Napi::Object exports) {
  ExportNumber<Bind>(exports, "bind");
  ExportNumber<Connect>(exports, "connect");
  ExportNumber<Accept>(exports, "accept");
  ExportNumber<LocalPort>(exports, "localPort");
  ExportNumber<PeerUser>(exports, "peerUser");
  ExportNumber<UnacknowledgedBytes>(exports, "unacknowledgedBytes");
  ExportNumber<SendParcel>(exports, "sendParcel");
  ExportNumber<ReceiveParcel>(exports, "receiveParcel");
  Export(exports, "listen",
         [](Call call) { Check(call.Env(), "listen", listen(IntAt(call, 0), IntAt(call, 1))); });
  Export(exports, "finishConnect", FinishConnect);
  Export(exports, "setSocketOption", SetSocketOption);
  Export(exports, "setCongestionControl", SetCongestionControl);
  ExportHot<Send>(exports, "send");
  ExportHot<Receive>(exports, "receive");
}

}  // namespace ringwire
