// What becomes of each process that calls at the door.
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/ranks/scripts/programs.h>

namespace rankcheck::harness {
namespace {

// Digests of each variable, and of each word together with the one before it.
std::set<size_t> marks_of(const Json& call) {
  const std::hash<std::string> digest;
  std::set<size_t> marks;
  std::string before;
  for (const std::string& word : call.at("words").get<Names>())
    marks.insert(digest(std::exchange(before, word) + ' ' + word));
  for (const auto& [name, value] : call.at("variables").items())
    marks.insert(digest(name + '=' + to_text(value)));
  return marks;
}

}  // namespace

// Containment numbers them as they start, and in `a & b` either may be the first. So each takes the
// name of the sibling in an earlier run that was started most like it. A restart's words differ.
std::string Programs::name_for(const Json& call) {
  std::string given = call.at("name");
  if (call.at("type") == "forked") return given;
  const Program* parent = parent_of(given);
  auto& siblings = site_.starts[parent != nullptr ? parent->name : ""];
  const std::set<size_t> marks = marks_of(call);
  const auto likeness = [&](const auto& sibling) {
    const auto is_shared = [&](size_t mark) { return marks.contains(mark); };
    return std::tuple(std::ranges::count_if(sibling.second, is_shared),
                      sibling.first.gpus == terms_.gpus, sibling.first.name == given);
  };
  const auto is_used = [&](const std::string& name) {
    return std::ranges::count(all_, name, &Program::name) > 0;
  };
  const auto likest = std::ranges::max_element(siblings, {}, likeness);
  std::string name =
      likest == siblings.end() || is_used(likest->first.name) ? given : likest->first.name;
  const std::string stem = given.substr(0, given.rfind('/') + 1);
  for (size_t number = 0; is_used(name); ++number) name = stem + std::to_string(number);
  siblings.emplace(Site::Start{terms_.gpus, name}, marks);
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
