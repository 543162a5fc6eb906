// What becomes of each process that calls at the door.
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/ranks/scripts/programs.h>

namespace rankcheck::harness {

// Containment numbers them as they start, and in `a & b` either may be the first. So one that is
// started just as in an earlier run has the name that it had then.
std::string Programs::name_for(const Json& call) {
  std::string name = call.at("name");
  if (call.at("type") == "forked") return name;
  const std::string stem = name.substr(0, name.rfind('/') + 1);
  const size_t start =
      std::hash<std::string>()(stem + to_text(call.at("words")) + to_text(call.at("variables")));
  const auto is_used = [&] { return std::ranges::count(all_, name, &Program::name) > 0; };
  if (const auto known = site_.names_by_start.find(start); known != site_.names_by_start.end())
    name = known->second;
  for (size_t number = 0; is_used(); ++number) name = stem + std::to_string(number);
  site_.names_by_start.emplace(start, name);
  return name;
}

void Programs::answer(Door::Call call) {
  Json& message = call.message;
  if (message.at("type") != "starts" && message.at("type") != "forked")
    return answer_stand_in(call);
  Program& program = add(name_for(message), message.at("node"), message);
  if (message["type"] == "forked") return adopt_fork(program, call.caller);
  note_secrets_in_words(message.at("words").get<Names>());
  for (const auto& [name, value] : message.at("variables").items()) note_secret(name, value);
  const Program* parent = program.parent;
  const Json& named = message.at("rank");
  const bool has_own_rank = !named.is_null() && (parent == nullptr || parent->call.is_null() ||
                                                 parent->call["rank"] != named);
  // A rank may start the others, and join before they have called.
  const auto joined = static_cast<size_t>(std::ranges::count(all_, true, &Program::has_joined));
  program.is_helper =
      parent != nullptr &&
      (parent->is_helper || parent->is_importing ||
       (parent->has_joined && (!command_ || joined % terms_.job.tasks.size() == 0)));
  // Of a command that always starts several ranks, one process is the first of them.
  if (terms_.job.tasks.size() == 1 && site_.layout.ranks && has_own_rank && named != 0) {
    call.caller.channel().post({{"type", "ended"}, {"status", 0}});
    all_.pop_back();
    return;
  }
  const int64_t position = std::stoll(last_name(program.name));
  program.index =
      has_own_rank ? named.get<int64_t>() : position + (parent != nullptr ? parent->index + 1 : 0);
  if (program.is_helper) {
    program.index = parent->index;
    program.journal = parent->journal;
    program.call["hash_seed"] =
        parent->call.is_null() ? Json() : parent->call.value("hash_seed", Json());
  }
  program.interpreter = &site_.interpreters.of(message);
  program.proxy = std::move(call.caller);
}

void Programs::adopt_fork(Program& program, Peer& caller) {
  if (program.parent == nullptr) throw ProtocolError("a fork of no known process has called");
  program.interpreter = program.parent->interpreter;
  program.is_hosts_child = false;
  program.pid = program.call.at("pid");
  program.call["rank"] = nullptr;
  Json join = terms_of(program);
  join["type"] = "adopted";
  join["seat"] = nodes_.offer(nodes_.seat(program.node, program.name, program.journal));
  auto [peer, ends] = Peer::make_piped();
  auto [ours, theirs] = socket_pair();
  caller.channel().send(join,
                        {ends.channel.get(), ends.output.get(), ends.answers.get(), theirs.get()});
  program.leash = std::move(ours);
  program.process = std::make_shared<RankProcess>(
      RankProcess{std::move(peer), program.pid, program.parent->process->host, join["stack_file"],
                  program.parent->process->bytes_at_start});
}

void Programs::ask_for_gpus() {
  if (site_.interpreters.load().value("device", "").empty())
    needs = {{"load", {{"device", "cuda"}, {"asked", true}}}};
}

void Programs::answer_stand_in(Door::Call& call) {
  const Json& asked = call.message;
  Json reply = {{"type", "answer"}};
  if (asked.at("type") == "task") {
    const int64_t node = asked.at("node");
    reply["seat"] = nodes_.offer(nodes_.seat(node, asked.at("name")));
    reply["tmp"] = nodes_.temporary_folder(node);
  } else if (asked.at("type") == "hosts") {
    for (int64_t node = 0; node < asked.at("nodes"); ++node)
      reply["hosts"].push_back(nodes_.host_name(node));
  } else {
    if (asked.at("type") == "gpus") ask_for_gpus();
    has_counted_ = true;
    reply["count"] = terms_.gpus;
    reply["has_gpus"] = site_.interpreters.load().value("device", "") == "cuda";
  }
  call.caller.channel().send(reply);
}

}  // namespace rankcheck::harness
