#include <fmt/format.h>
#include <poll.h>
#include <rankcheck/harness/process/keeper.h>
#include <rankcheck/harness/ranks/fork_host.h>
#include <rankcheck/harness/ranks/program.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

namespace rankcheck::harness {
namespace {

constexpr int kProtocol = 1;

// What the program said it could not do.
struct ProgramError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void report_breach(const ProtocolError& error) {
  Channel harness{Descriptor(kChannelFd), Descriptor(kAnswersFd)};
  harness.send({{"type", "broken"}, {"message", error.what()}});
  ::_exit(1);
}

class Program {
 public:
  // A rank's copy stays in the rank's process group, and so ends with it.
  Program(const std::string& command, bool own_group) {
    auto [ours, theirs] = socket_pair();
    pid_ = ::fork();
    if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
    if (own_group) ::setpgid(pid_, pid_);
    if (pid_ == 0) {
      adopt_descriptors(theirs.get(), STDERR_FILENO);
      // The harness asks a rank that hangs for its stack.
      std::signal(stack_signal(), SIG_IGN);
      ::execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
      ::_exit(127);
    }
    socket_ = std::move(ours);
  }

  pid_t pid() const { return pid_; }

  // If the program is gone, the next read says so.
  void send(const Json& message) const {
    const std::string line = to_text(message) + '\n';
    for (size_t sent = 0; sent < line.size();) {
      const ssize_t count = ::send(socket_.get(), &line[sent], line.size() - sent, MSG_NOSIGNAL);
      if (count < 0 && errno != EINTR) return;
      sent += std::max<ssize_t>(count, 0);
    }
  }

  // The next line; none if the program has closed its end, or if the deadline has passed.
  std::optional<std::string> line(Clock::time_point deadline = Clock::time_point::max()) {
    for (size_t scanned = 0;;) {
      if (const size_t end = buffer_.find('\n', scanned); end != std::string::npos) {
        std::string text = buffer_.substr(0, end);
        buffer_.erase(0, end + 1);
        return text;
      }
      scanned = buffer_.size();
      if (scanned > kMaxMessageBytes) {
        throw ProtocolError(fmt::format("'{}' is past the limit of {} MiB", excerpt(buffer_),
                                        kMaxMessageBytes >> 20));
      }
      pollfd watched{socket_.get(), POLLIN};
      if (Clock::now() >= deadline) return std::nullopt;
      if (::poll(&watched, 1, 200) <= 0) continue;
      char block[1 << 16];
      const ssize_t count = ::read(socket_.get(), block, sizeof block);
      if (count <= 0) return std::nullopt;
      buffer_.append(block, count);
    }
  }

  // What has arrived of a line that has not ended.
  const std::string& unfinished() const { return buffer_; }

 private:
  pid_t pid_;
  Descriptor socket_;
  std::string buffer_;
};

void read_message(const std::string& line, const std::function<void(const Json&)>& read) {
  try {
    const Json message = parse_json(line);
    if (!message.is_object() || !message.contains("type") || !message["type"].is_string()) {
      throw UsageError("a message must be an object with a \"type\"");
    }
    read(message);
  } catch (const UsageError& error) {
    throw ProtocolError(fmt::format("it sent '{}': {}", excerpt(line, 300), error.what()));
  }
}

ProgramDriver read_greeting(const Json& hello, const ProgramSubject& subject, const Ask& ask) {
  if (hello["type"] != "hello") throw UsageError("the first message must have the type \"hello\"");
  if (hello.value("protocol", Json()) != kProtocol) {
    throw UsageError(
        fmt::format("'protocol' must be {}, the one that this rankcheck speaks", kProtocol));
  }
  const Fields fields(hello, {"type", "protocol", "takes", "versions"});
  Names takes;
  for (const Json& name : fields.list("takes")) {
    if (!name.is_string()) throw UsageError("'takes' must be a list of strings");
    takes.push_back(name);
  }
  ProgramDriver driver = subject.make_driver(subject.common, takes, ask);
  const Json versions = fields.has("versions") ? fields.at("versions") : Json::object();
  if (!versions.is_object() || !std::ranges::all_of(versions, &Json::is_string)) {
    throw UsageError("'versions' must be an object of strings");
  }
  driver.description["versions"] = versions;
  return driver;
}

// One rank's conversation with its copy of the program.
class Conversation {
 public:
  explicit Conversation(std::string command) : command_(std::move(command)) {}

  void ask(Json request, const std::function<void(const Json&)>& read) {
    try {
      if (!program_) {
        program_.emplace(command_, false);
        next_line();  // The host has read the same greeting.
      }
      request["type"] = "run";
      request["id"] = ++id_;
      program_->send(request);
      read_message(next_line(), [&](Json reply) { read_reply(std::move(reply), read); });
    } catch (const ProtocolError& error) {
      // Not thrown on: a driver would take it for the subject's refusal.
      report_breach(error);
    }
  }

 private:
  void read_reply(Json reply, const std::function<void(const Json&)>& read) const {
    const std::string type = reply["type"];
    require_choice("type", type, {"result", "error"});
    if (reply.value("id", Json()) != id_) {
      throw UsageError(fmt::format("'id' must be that of the request, {}", id_));
    }
    reply.erase("type");
    reply.erase("id");
    if (type == "error") throw ProgramError(Fields(reply, {"message"}).text("message"));
    read(reply);
  }

  // If the program has ended, so does this rank, and in the same way.
  std::string next_line() {
    if (auto line = program_->line()) return *std::move(line);
    if (!program_->unfinished().empty()) {
      throw ProtocolError(fmt::format("it sent '{}', and ended without a line break",
                                      excerpt(program_->unfinished(), 300)));
    }
    int status = 0;
    ::waitpid(program_->pid(), &status, 0);
    if (WIFSIGNALED(status)) {
      std::signal(WTERMSIG(status), SIG_DFL);
      std::raise(WTERMSIG(status));
    }
    ::_exit(WEXITSTATUS(status));
  }

  std::string command_;
  std::optional<Program> program_;
  int64_t id_ = 0;
};

Loaded load_program(const ProgramSubject& subject) {
  Program program(subject.command, true);
  const auto deadline = after(subject.greeting_timeout);
  const auto line = program.line(deadline);
  ::kill(-program.pid(), SIGKILL);
  ::waitpid(program.pid(), nullptr, 0);
  if (!line && !program.unfinished().empty()) {
    throw ProtocolError(
        fmt::format("it sent '{}' with no line break", excerpt(program.unfinished(), 300)));
  }
  if (!line) {
    // No UsageError: this goes to standard error, after whatever the program said there.
    throw std::runtime_error(fmt::format(
        "it sent no \"hello\" on descriptor 3{}",
        Clock::now() < deadline
            ? ""
            : fmt::format(" within {} s; does it flush each line?", subject.greeting_timeout)));
  }
  const auto conversation = std::make_shared<Conversation>(subject.command);
  ProgramDriver driver;
  read_message(*line, [&](const Json& hello) {
    driver = read_greeting(hello, subject, std::bind_front(&Conversation::ask, conversation));
  });
  // The program has no process group, so a rank is the same whatever it is asked to join.
  const auto serve_rank = [drive = driver.drive](const Json& /*join*/, Channel& harness) {
    harness.send({{"type", "ready"}});
    while (const auto request = harness.receive()) {
      for (const Json& turn : request->at("turns"))
        harness.send(attempt([&] { return drive(turn.at("task")); }));
    }
  };
  return {driver.description, serve_rank};
}

}  // namespace

void serve_program(const ProgramSubject& subject) {
  serve_as_host([&](const Json& /*request*/) { return load_program(subject); });
}

}  // namespace rankcheck::harness
