#include <fmt/format.h>
#include <rankcheck/harness/ranks/launched/own_rank.h>

namespace rankcheck::harness {

Json error_reply(const std::string& message, bool is_usage) {
  return {{"type", "error"}, {"message", message}, {"usage", is_usage}};
}

RankRecord read_record(Json reply) {
  return {reply.at("ending").get<Ending>(),
          std::move(reply.at("result")),
          reply.at("error"),
          reply.at("detail"),
          reply.at("where"),
          {},
          reply.at("deliberate"),
          std::move(reply.at("lines"))};
}

Json OwnRank::obey(const Json& order) {
  const auto failure = [&](const std::exception& error, bool is_usage) {
    return error_reply(
        fmt::format("on rank {} ({}): {}", launcher_.rank, launcher_.host, error.what()), is_usage);
  };
  Json reply;
  try {
    const Json& type = order.at("type");
    reply = type == "load" ? load(order) : type == "start" ? start(order) : run(order);
    reply["type"] = "reply";
  } catch (const UsageError& error) {
    reply = failure(error, true);
  } catch (const ProtocolError& error) {
    reply = failure(error, true);
  } catch (const std::exception& error) {
    reply = failure(error, false);
  }
  reply["number"] = order.at("number");
  return reply;
}

Json OwnRank::load(const Json& order) {
  if (order.at("identity") != identity_) {
    throw UsageError(fmt::format("it was given `{}`, but rank 0 `{}`; start all ranks alike",
                                 identity_, order["identity"].get<std::string>()));
  }
  return {{"takes", to_text(local_.description().value("takes", Json()))},
          {"host", launcher_.host + "/" + launcher_.node}};
}

Json OwnRank::start(const Json& order) {
  const int world = order.at("world");
  const Json join = {{"rank", launcher_.rank},
                     {"world", world},
                     {"device", order.at("device")},
                     {"environment", launcher_.environment(world)},
                     {"launcher",
                      {{"address", launcher_.store_address},
                       {"port", launcher_.store_port},
                       {"prefix", order.at("prefix")}}}};
  pools_[order.at("pool")] = std::make_unique<Pool>(
      std::vector{&local_.host(order.at("hash_seed"))}, order.at("backend"),
      local_.host(order.at("hash_seed")).scratch(), Share{join, is_called_off_});
  return Json::object();
}

// A rank that failed is left standing until rank 0 drops its pool. Its end would make the others
// raise, and hide who was first.
Json OwnRank::run(const Json& order) {
  Pool& pool = *pools_.at(order.at("pool"));
  Job job{.rng_seed = order.at("seed")};
  job.tasks.push_back(order.at("task"));
  Run run = run_job(pool, job, {.timeout = order.at("timeout"), .trace = order.at("trace")});
  RankRecord& record = run.ranks[0];
  Json reply = {{"ending", record.ending},         {"error", record.error},
                {"detail", record.detail},         {"where", record.where},
                {"deliberate", record.deliberate}, {"lines", record.lines},
                {"usable", pool.usable},           {"blind", run.blind}};
  reply["result"] = std::move(record.result);
  return reply;
}

}  // namespace rankcheck::harness
