// A client of the PMI-2 wire protocol. Slurm's libpmi2 is not linked: it fails under MPICH 5, and under
// Open MPI it makes every process rank 0 of 1.
//
// Nothing here blocks. A command is queued, and JavaScript asks for its reply when the socket is ready.
#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "handles.h"
#include "module.h"

namespace ringwire {
namespace {

constexpr size_t kLengthDigits = 6;
constexpr size_t kMaxGreetingBytes = 1024;

using Fields = std::vector<std::pair<std::string, std::string>>;

// "name=value;name=value;", where a semicolon inside a value is doubled.
std::string Format(const Fields& fields) {
  std::string text;
  for (const auto& [name, value] : fields) {
    text += name + '=';
    for (const char c : value) text.append(c == ';' ? 2 : 1, c);
    text += ';';
  }
  return text;
}

Napi::Object Parse(Napi::Env env, const std::string& text, char separator) {
  auto fields = Napi::Object::New(env);
  for (size_t at = 0, equals; (equals = text.find('=', at)) != std::string::npos; at++) {
    const std::string name = text.substr(at, equals - at);
    std::string value;
    for (at = equals + 1; at < text.size(); at++) {
      if (text[at] == separator && (separator != ';' || text[at + 1] != ';')) break;
      value += text[at];
      if (text[at] == separator) at++;
    }
    fields.Set(name, value);
  }
  return fields;
}

class Client : public Descriptor {
 public:
  explicit Client(int fd) : Descriptor(fd), fd_(fd) {}

  // The first exchange is a line of PMI-1, which agrees on the version.
  void Greet() { unsent_ += "cmd=init pmi_version=2 pmi_subversion=0\n"; }

  void Queue(const Fields& command) {
    const std::string body = Format(command);
    std::string length = std::to_string(body.size());
    length.resize(kLengthDigits, ' ');
    unsent_ += length + body;
  }

  // Returns whether everything queued has been sent.
  bool Flush(Napi::Env env) {
    while (!unsent_.empty()) {
      const ssize_t sent = send(fd_, unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return false;
      unsent_.erase(0, Check(env, "send", sent));
    }
    return true;
  }

  // The next reply's fields, or undefined while it is incomplete.
  Napi::Value Reply(Napi::Env env) {
    for (;;) {
      const char separator = greeted_ ? ';' : ' ';
      if (const auto text = greeted_ ? TakeMessage(env) : TakeGreeting(env))
        return Parse(env, *text, separator);
      char buffer[4096];
      const ssize_t bytes = recv(fd_, buffer, sizeof buffer, MSG_DONTWAIT);
      if (bytes < 0 && (errno == EAGAIN || errno == EINTR)) return env.Undefined();
      if (bytes == 0) throw SystemError(env, "receive", EPIPE);
      received_.append(buffer, Check(env, "receive", bytes));
    }
  }

 private:
  std::optional<std::string> TakeGreeting(Napi::Env env) {
    const size_t end = received_.find('\n');
    if (std::min(end, received_.size()) > kMaxGreetingBytes) throw SystemError(env, "receive", EPROTO);
    if (end == std::string::npos) return std::nullopt;
    greeted_ = true;
    return Take(0, end, 1);
  }

  // Slurm pads the length on the right, and Hydra on the left.
  std::optional<std::string> TakeMessage(Napi::Env env) {
    if (received_.size() < kLengthDigits) return std::nullopt;
    const std::string digits = received_.substr(0, kLengthDigits);
    const size_t length = std::atoi(digits.c_str());
    if (length == 0 || digits.find_first_not_of(" 0123456789") != std::string::npos) {
      throw SystemError(env, "receive", EPROTO);
    }
    if (received_.size() < kLengthDigits + length) return std::nullopt;
    return Take(kLengthDigits, length, 0);
  }

  std::string Take(size_t before, size_t length, size_t after) {
    std::string text = received_.substr(before, length);
    received_.erase(0, before + length + after);
    return text;
  }

  const int fd_;
  bool greeted_ = false;
  std::string unsent_, received_;
};

std::shared_ptr<Client> ClientAt(Call call) { return Handles::Get<Client>(call.Env(), IntAt(call, 0)); }

// pmi2Open(fd). Launchers hand over a blocking stream socket. Node makes each socket of its own
// non-blocking, so one that has merely taken a closed PMI_FD's number is refused untouched.
int Open(Call call) {
  const int fd = IntAt(call, 0);
  int type = 0;
  socklen_t length = sizeof type;
  Check(call.Env(), "getsockopt", getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &length));
  const int flags = Check(call.Env(), "fcntl", fcntl(fd, F_GETFL));
  if (type != SOCK_STREAM || (flags & O_NONBLOCK)) throw SystemError(call.Env(), "PMI_FD", EBUSY);
  fcntl(fd, F_SETFL, flags | O_NONBLOCK);
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  return Handles::Add(std::make_shared<Client>(fd));
}

// Exports name(client, ...values), which queues `fixed` and then one field for each value that is given.
void ExportCommand(Napi::Object exports, const char* name, Fields fixed,
                   std::vector<std::string> given = {}) {
  Export(exports, name, [fixed, given](Call call) {
    Fields command = fixed;
    for (size_t i = 0; i < given.size(); i++) {
      if (!call[i + 1].IsUndefined()) command.emplace_back(given[i], TextAt(call, i + 1));
    }
    ClientAt(call)->Queue(command);
  });
}

}  // namespace

void ExportPmi2(Napi::Object exports) {
  ExportNumber<Open>(exports, "pmi2Open");
  Export(exports, "pmi2Greet", [](Call call) { ClientAt(call)->Greet(); });
  ExportCommand(exports, "pmi2Init", {{"cmd", "fullinit"}, {"threaded", "FALSE"}}, {"pmirank", "pmijobid"});
  ExportCommand(exports, "pmi2JobId", {{"cmd", "job-getid"}});
  ExportCommand(exports, "pmi2Put", {{"cmd", "kvs-put"}}, {"key", "value"});
  ExportCommand(exports, "pmi2Fence", {{"cmd", "kvs-fence"}});
  ExportCommand(exports, "pmi2Get", {{"cmd", "kvs-get"}}, {"jobid", "srcid", "key"});
  ExportCommand(exports, "pmi2Abort", {{"cmd", "abort"}, {"isworld", "TRUE"}}, {"msg"});
  ExportCommand(exports, "pmi2Finalize", {{"cmd", "finalize"}});
  Export(exports, "pmi2Flush",
         [](Call call) { return Napi::Boolean::New(call.Env(), ClientAt(call)->Flush(call.Env())); });
  Export(exports, "pmi2Reply", [](Call call) { return ClientAt(call)->Reply(call.Env()); });
}

}  // namespace ringwire
