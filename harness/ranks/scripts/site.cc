#include <fmt/format.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/fork_host.h>
#include <rankcheck/harness/ranks/scripts/site.h>

#include <fstream>

namespace rankcheck::harness {
namespace {

constexpr double kStarterSeconds = 60;
constexpr int kCannotRun = 127;  // as a shell has it

// The worker's door/stand_ins.py says what each does.
constexpr std::array kStandIns = {"srun",    "sbatch", "salloc", "scontrol",
                                  "scancel", "qsub",   "bsub",   "nvidia-smi"};

Json as_bytes(const std::string& text) { return Json::binary({text.begin(), text.end()}); }

[[noreturn]] void become_command(const Json& join, Channel& /*harness*/) {
  for (const auto& [name, value] : join.at("environment").items()) {
    value.is_null() ? ::unsetenv(name.c_str())
                    : ::setenv(name.c_str(), value.get<std::string>().c_str(), 1);
  }
  ::setenv("PATH", text_of_bytes(join.at("path")).c_str(), 1);
  ::close(kChannelFd);
  ::close(kAnswersFd);
  Names words;
  std::ranges::transform(join.at("words"), std::back_inserter(words), text_of_bytes);
  try {
    become(words);
  } catch (const UsageError& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  ::_exit(kCannotRun);
}

// Such a file needs a job's variables, even if the user gives it to a shell and not to sbatch.
bool is_batch_file(const std::string& path) {
  if (!S_ISREG(status_of(path).st_mode)) return false;
  std::string start(1 << 16, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.find("\n#SBATCH") != std::string::npos && start.find("srun") != std::string::npos;
}

}  // namespace

Site::Site(Subject subject, ScriptSetup setup, double timeout, std::shared_ptr<SpareHosts> spares)
    : name(subject.name),
      setup(std::move(setup)),
      spares_(std::move(spares)),
      containment(subject.access.value_or(Access())),
      interpreters(std::move(subject), this->setup.worker, timeout, spares_.get(), containment),
      stand_ins_(child_of(containment.shared_folder(), "stand-ins")) {
  std::filesystem::create_directory(stand_ins_);
  for (const char* each : kStandIns) {
    const std::string path = child_of(stand_ins_, each);
    std::ofstream(path) << fmt::format("#!/bin/sh\nexec {} -I -B {} {} \"$@\"\n",
                                       shell_word(this->setup.python),
                                       shell_word(this->setup.worker + "/door/stand_ins.py"), each);
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  }
}

Host& Site::starter() {
  if (starter_) return *starter_;
  const auto load = [](const Json& /*request*/) { return Loaded{Json::object(), become_command}; };
  const Subject subject{
      .name = name, .become_host = [&] { serve_as_host(load); }, .access = containment.access};
  starter_.emplace(subject, 1, kStarterSeconds, nullptr, &containment).description();
  if (containment.is_untraced)
    throw UsageError(
        "rankcheck must trace a command to find its ranks, and this system refuses ptrace");
  // A login shell starts with a PATH of its own.
  for (const char* each : kStandIns)
    containment.show(child_of("/usr/local/bin", each), child_of(stand_ins_, each));
  return *starter_;
}

Json Site::start_of(const Names& arguments) const {
  Names words = setup.command;
  if (words[0].find('=') != std::string::npos) words.insert(words.begin(), "env");
  if (const auto file = std::ranges::find_if(words, is_batch_file);
      file != words.end() && last_name(words[0]) != "sbatch") {
    const Names allocation = {"salloc", "--rankcheck-batch-file", *file};
    words.insert(words.begin(), allocation.begin(), allocation.end());
  }
  words.insert(words.end(), arguments.begin(), arguments.end());
  // A real GPU stays hidden, as from a script's ranks.
  Json start = {{"path", as_bytes(stand_ins_ + ':' + setup.path)},
                {"environment", {{"CUDA_VISIBLE_DEVICES", ""}}}};
  for (const std::string& word : words) start["words"].push_back(as_bytes(word));
  return start;
}

Entrance Site::entrance(std::string address) const {
  return {std::move(address), setup.worker + "/door", stand_ins_};
}

}  // namespace rankcheck::harness
