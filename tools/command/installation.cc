#include <fmt/format.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/tools/command/installation.h>

namespace rankcheck::tools {
namespace {

namespace fs = std::filesystem;

// A bare environment, such as conda's base, is often active without being meant.
bool may_have_torch(const fs::path& prefix) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(prefix / "lib", ignored)) {
    if (fs::exists(entry.path() / "site-packages" / "torch", ignored)) return true;
  }
  // A venv may see torch elsewhere, and was surely made on purpose.
  return fs::exists(prefix / "pyvenv.cfg", ignored);
}

void prepend(const char* variable, const fs::path& folder) {
  const char* before = std::getenv(variable);
  const bool is_empty = before == nullptr || *before == '\0';
  ::setenv(variable, (is_empty ? folder.string() : folder.string() + ":" + before).c_str(), 1);
}

}  // namespace

fs::path package_folder() {
  const fs::path above = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  // In a build folder, and once installed, when this program is in the package's bin/.
  for (const fs::path& folder : {above / "python/rankcheck", above}) {
    if (fs::exists(folder / "_worker/start.py")) return folder;
  }
  throw harness::UsageError(fmt::format(
      "rankcheck's Python files are missing from {}; install it again", above.string()));
}

std::string own_python() {
  // A wheel may have been built by another Python than the one that it is installed in.
  if (const char* python = std::getenv("RANKCHECK_OWN_PYTHON")) return python;
  std::error_code ignored;
  return fs::exists(RANKCHECK_BUILD_PYTHON, ignored) ? RANKCHECK_BUILD_PYTHON : "python3";
}

std::string default_python() {
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* prefix = std::getenv(variable);
    if (prefix == nullptr || *prefix == '\0') continue;
    const fs::path python = fs::path(prefix) / "bin/python";
    if (fs::exists(python) && may_have_torch(prefix)) return python;
  }
  return own_python();
}

harness::Names worker_command(const std::string& python, const std::string& module) {
  return {python, package_folder() / "_worker/start.py", module};
}

harness::Names native_command(const std::string& what, const std::string& job) {
  const fs::path program = package_folder() / "bin/rankcheck-native";
  if (fs::exists(program)) return {program, job};
  throw harness::UsageError(
      fmt::format("{} needs rankcheck's native part, and this installation has only the checker. "
                  "With torch 2.14 "
                  "or later installed, build it from rankcheck's source:\n"
                  "  python -m pip install --force-reinstall --no-deps --no-cache-dir .\n"
                  "Python and exec: subjects do not need it.",
                  what));
}

void become_module(const std::string& module, const harness::Names& arguments) {
  const fs::path program = fs::read_symlink("/proc/self/exe");
  const fs::path packages = package_folder().parent_path();
  // On PYTHONPATH, site-packages would come before the standard library.
  if (!packages.string().ends_with("-packages")) prepend("PYTHONPATH", packages);
  // For the rankcheck-bench-* programs, once installed and in a build folder.
  prepend("PATH", package_folder() / "libexec");
  prepend("PATH", program.parent_path());
  ::setenv("RANKCHECK_PROGRAM", program.c_str(), 1);
  harness::Names words = {own_python(), "-m", module};
  words.insert(words.end(), arguments.begin(), arguments.end());
  harness::become(words);
}

}  // namespace rankcheck::tools
