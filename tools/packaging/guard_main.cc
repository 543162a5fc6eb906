// The installed `rankcheck-native`. libtorch has no stable ABI, and under another torch the real
// one would fail in the loader, before it could say why. So this program, which does not link
// libtorch but looks for libraries in the same places, compares the versions and then becomes the
// real one.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

namespace fs = std::filesystem;

constexpr const char* kRebuild =
    "Rebuild rankcheck against the torch that you have. From its source:\n"
    "  python -m pip install --force-reinstall --no-deps --no-cache-dir .\n"
    "or, if CMake installed it, configure with --fresh, build and install again.\n"
    "Python and exec: subjects work without it, under any torch 2.";

int refuse(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  return 2;
}

// The version of the libtorch under `prefix`, or nothing if it does not tell.
std::string torch_version(const fs::path& prefix) {
  std::ifstream file(prefix / "share/cmake/Torch/TorchConfigVersion.cmake");
  const std::string start = "set(PACKAGE_VERSION \"";
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(start)) continue;
    line.erase(0, start.size());
    return line.substr(0, line.find_first_not_of("0123456789."));
  }
  return "";
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string built = "rankcheck's native part was built against torch " RANKCHECK_TORCH;
  // The smallest of libtorch's libraries.
  void* library = ::dlopen("libc10.so", RTLD_LAZY);
  const link_map* loaded = nullptr;
  if (library == nullptr || ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) {
    return refuse(built + ", and finds no torch (" + ::dlerror() +
                  ").\nInstall that torch beside it, or add its lib folder to LD_LIBRARY_PATH.");
  }
  std::error_code ignored;
  const fs::path prefix = fs::canonical(loaded->l_name, ignored).parent_path().parent_path();
  if (const std::string found = torch_version(prefix); !found.empty() && found != RANKCHECK_TORCH) {
    return refuse(built + ", but " + prefix.string() + " holds torch " + found + ".\n" + kRebuild);
  }

  const fs::path package = fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  const fs::path command = package / "libexec/rankcheck-native";
  ::execv(command.c_str(), argv);
  const std::string cause = std::strerror(errno);
  return refuse("cannot run " + command.string() + ": " + cause + "; install rankcheck again");
}
