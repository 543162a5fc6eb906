#include <fmt/format.h>
#include <rankcheck/harness/launched/courier.h>
#include <rankcheck/harness/process/keeper.h>

#include <mutex>
#include <span>
#include <thread>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace rankcheck::harness {
namespace {

// The store refuses values of more than 8 MiB, and a sign of life has to wait behind a piece.
constexpr size_t kPieceBytes = size_t{1} << 20;

// The bytes from one rank to another are a row of numbered keys, which the reader deletes.
class Courier {
 public:
  explicit Courier(const Launcher& launcher) : launcher_(launcher) {}

  // Does `work`, and ends the process when it returns or throws.
  template <typename Work>
  [[noreturn]] void live_for(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      const std::string_view text = error.what();
      tell({{"type", "broken"}, {"message", excerpt(text.substr(0, text.find('\n')))}});
    }
    ::_exit(0);
  }

  void serve() {
    store_ = connect(launcher_.rank == 0 && !launcher_.serves_store);
    // A launched script may run rankcheck several times on the one store.
    const std::string root = "rankcheck/" + launcher_.attempt;
    prefix_ =
        fmt::format("{}/{}", root, store_->add(fmt::format("{}/runs/{}", root, launcher_.rank), 1));
    tell({{"type", "connected"}, {"prefix", prefix_}});
    for (const int64_t from : correspondents(launcher_)) {
      std::thread([this, from] { live_for([&] { deliver(from); }); }).detach();
    }
    std::thread([this] { live_for([&] { show_life(); }); }).detach();

    while (const auto request = channel_.receive()) {
      if (request->at("type") == "sync") {
        store_->check({prefix_});
        tell(*request);
        continue;
      }
      const std::span<const uint8_t> bytes = request->at("bytes").get_binary();
      for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
        put(request->at("to"), bytes.subspan(at, std::min(kPieceBytes, bytes.size() - at)));
      }
    }
  }

 private:
  c10::intrusive_ptr<c10d::Store> connect(bool as_server) const {
    c10d::TCPStoreOptions options;
    options.port = launcher_.store_port;
    options.isServer = as_server;
    options.waitWorkers = false;
    options.timeout = std::chrono::hours(24);  // Our owner has its own clock.
    return c10::make_intrusive<c10d::TCPStore>(launcher_.store_address, options);
  }

  std::string key(int64_t from, int64_t to, int64_t number) const {
    return fmt::format("{}/mail/{}/{}/{}", prefix_, from, to, number);
  }

  void tell(const Json& message) {
    const std::scoped_lock lock(telling_);
    channel_.send(message);
  }

  void put(int64_t to, std::span<const uint8_t> bytes) {
    const std::scoped_lock lock(putting_);
    store_->set(key(launcher_.rank, to, sent_[to]++),
                std::vector<uint8_t>(bytes.begin(), bytes.end()));
  }

  void deliver(int64_t from) {
    const auto store = connect(false);  // A connection that waits can do nothing else.
    for (int64_t number = 0;; ++number) {
      const std::string next = key(from, launcher_.rank, number);
      tell({{"type", "mail"}, {"from", from}, {"bytes", Json::binary(store->get(next))}});
      store->deleteKey(next);
    }
  }

  void show_life() {
    for (;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
      for (const int64_t to : correspondents(launcher_)) put(to, {});
    }
  }

  const Launcher& launcher_;
  Channel channel_{Descriptor(kChannelFd)};
  c10::intrusive_ptr<c10d::Store> store_;
  std::string prefix_;
  std::map<int64_t, int64_t> sent_;
  std::mutex telling_;
  std::mutex putting_;
};

}  // namespace

Ints correspondents(const Launcher& launcher) {
  if (launcher.rank != 0) return {0};
  Ints others;
  for (int rank = 1; rank < launcher.world; ++rank) others.push_back(rank);
  return others;
}

void serve_as_courier(const Launcher& launcher) {
  Courier courier(launcher);
  courier.live_for([&] { courier.serve(); });
}

}  // namespace rankcheck::harness
