#include <fmt/format.h>
#include <rankcheck/harness/ranks/launched/launcher.h>
#include <unistd.h>

#include <charconv>

namespace rankcheck::harness {
namespace {

constexpr int kMaxRanks = 256;

std::optional<std::string> take(const char* name) {
  const char* value = std::getenv(name);
  auto taken =
      value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
  ::unsetenv(name);
  return taken;
}

std::string require(const char* name) {
  if (auto value = take(name)) return *value;
  throw UsageError(
      fmt::format("--group launched needs a launcher, and {} is not set. Start it as in:\n"
                  "  torchrun --nproc-per-node 2 --no-python rankcheck check KIND SUBJECT "
                  "--group launched",
                  name));
}

int take_number(const char* name, int low, int high, std::optional<int> fallback = {}) {
  const std::string text =
      fallback ? take(name).value_or(std::to_string(*fallback)) : require(name);
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < low || number > high) {
    throw UsageError(fmt::format("--group launched needs {} to be from {} to {}, not '{}'", name,
                                 low, high, excerpt(text)));
  }
  return number;
}

}  // namespace

Launcher Launcher::take_from_environment() {
  Launcher launcher;
  launcher.world = take_number("WORLD_SIZE", 1, kMaxRanks);
  launcher.rank = take_number("RANK", 0, launcher.world - 1);
  launcher.local_rank = take_number("LOCAL_RANK", 0, launcher.world - 1, 0);
  launcher.local_world =
      take_number("LOCAL_WORLD_SIZE", 1, launcher.world, launcher.local_rank + 1);
  launcher.store_address = require("MASTER_ADDR");
  launcher.store_port = take_number("MASTER_PORT", 1, 65535);
  launcher.serves_store = take("TORCHELASTIC_USE_AGENT_STORE") == "True";
  take("TORCHELASTIC_RESTART_COUNT");
  launcher.node = take("GROUP_RANK").value_or("");
  take("TORCHELASTIC_RUN_ID");  // Libraries take it as the sign of torchrun.
  if (const auto interface = take("GLOO_SOCKET_IFNAME")) launcher.interface = *interface;
  char name[256] = {};
  ::gethostname(name, sizeof name - 1);
  launcher.host = name;
  return launcher;
}

Json Launcher::environment(int size) const {
  const int here = std::clamp(size - (rank - local_rank), 1, local_world);
  return {{"LOCAL_RANK", std::to_string(local_rank)},
          {"LOCAL_WORLD_SIZE", std::to_string(here)},
          {"GROUP_RANK", node.empty() ? Json() : Json(node)},
          {"MASTER_ADDR", store_address},
          {"GLOO_SOCKET_IFNAME", interface}};
}

}  // namespace rankcheck::harness
