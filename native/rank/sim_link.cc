#include <rankcheck/native/rank/sim_link.h>
#include <rankcheck/native/rank/source_line.h>
#include <rankcheck/native/rank/tensors.h>

#include <cstring>

namespace rankcheck::native {
namespace {

void pack_buffer(const at::Tensor& tensor, bool with_values, harness::Packer& packer) {
  packer.open_object().text("dtype").text(name_of(tensor.scalar_type()));
  packer.text("shape").integers(tensor.sizes());
  if (with_values) packer.text("bytes").bytes(bytes_of(tensor));
  if (!tensor.is_contiguous()) packer.text("stride").integers(tensor.strides());
  packer.close_object();
}

// Writes as a backend does, unseen by autograd.
void overwrite(const at::Tensor& tensor, const uint8_t* bytes) {
  if (tensor.numel() == 0) return;
  if (tensor.is_contiguous()) {
    std::memcpy(tensor.data_ptr(), bytes, tensor.nbytes());
    return;
  }
  at::Tensor source = empty_tensor(tensor.sizes(), tensor.scalar_type());
  overwrite(source, bytes);
  at::Tensor target = tensor.variable_data();
  for (int64_t dim = 0; dim < target.dim(); ++dim) {
    if (target.stride(dim) != 0) continue;
    target = target.narrow(dim, 0, 1);
    source = source.narrow(dim, 0, 1);
  }
  target.copy_(source);
}

}  // namespace

void SimLink::begin(bool trace, bool poison) {
  trace_ = trace;
  poison_ = poison;
  abandoned_ = false;
  findings_.clear();
  open_.clear();
  arrived_.clear();
  waited_.clear();
  dropped_.clear();
}

void SimLink::send_with_news() {
  if (!unsent_.written().empty()) message_.text("calls").bytes(unsent_.written());
  if (!dropped_.empty()) message_.text("dropped").integers(dropped_);
  unsent_.clear();
  dropped_.clear();
  channel_.send(message_.close_object());
}

void SimLink::drop(int64_t id) {
  if (open_.erase(id) > 0 && arrived_.erase(id) == 0) dropped_.push_back(id);
}

void SimLink::give_way() { exchange({}, How::kPoll); }

void SimLink::finish(Json ending) {
  if (abandoned_) ending = {{"type", "abandoned"}};
  if (!findings_.empty()) ending.update(findings_);
  message_.clear();
  message_.open_object().fields(ending);
  send_with_news();
}

void SimLink::unmodelled(const std::string& what) {
  findings_["unmodelled"] = what;
  abandoned_ = true;
  throw Abandoned();
}

int64_t SimLink::post(const Json& call, std::vector<at::Tensor> in, std::vector<at::Tensor> out) {
  if (abandoned_) throw Abandoned();
  const auto is_plain = [](const at::Tensor& tensor) {
    return tensor.is_cpu() && tensor.layout() == at::kStrided;
  };
  if (!std::ranges::all_of(in, is_plain) || !std::ranges::all_of(out, is_plain))
    unmodelled("a tensor that is sparse or not on the CPU");
  Open open{call.value("members", Json()), call["op"], std::move(in), std::move(out)};
  if (open.op == "recv" && !open.out.empty()) open.before = bytes_of(open.out[0]);

  const int64_t id = next_id_++;
  unsent_.open_object().fields(call).text("id").integer(id).text("in").list(open.in.size());
  for (const at::Tensor& tensor : open.in) pack_buffer(tensor, true, unsent_);
  unsent_.text("out").list(open.out.size());
  for (const at::Tensor& tensor : open.out) pack_buffer(tensor, false, unsent_);
  if (!waited_.empty()) unsent_.text("after").integers(waited_);
  waited_.clear();
  if (trace_) unsent_.text("where").text(source_line_here());
  unsent_.close_object();

  for (const at::Tensor& tensor : open.out) {
    // All ones is NaN or -1.
    const uint8_t poison = tensor.scalar_type() == at::kBool ? 1 : 0xFF;
    if (poison_) overwrite(tensor, std::vector<uint8_t>(tensor.nbytes(), poison).data());
  }
  if (trace_ && poison_) findings_["poisoned"] = true;
  for (const at::Tensor& tensor : open.in) open.snapshots.push_back(bytes_of(tensor));
  open_.emplace(id, std::move(open));
  return id;
}

void SimLink::exchange(std::span<const int64_t> ids, How how) {
  if (abandoned_) throw Abandoned();
  message_.clear();
  message_.open_object().text("type").text("wait").text("ids").integers(ids);
  if (how != How::kWait) message_.text(how == How::kPoll ? "busy" : "forced").json(true);
  send_with_news();
  std::optional<Json> reply = channel_.receive();
  if (!reply) ::_exit(0);
  if ((*reply)["type"].get_ref<std::string&>() == "abandon") {
    abandoned_ = true;
    if (trace_) findings_["where"] = source_line_here();
    throw Abandoned();
  }
  for (Json& result : (*reply)["results"]) {
    const int64_t id = result["id"];
    arrived_[id] = std::move(result);
  }
}

bool SimLink::wait(int64_t id, How how) {
  if (abandoned_) throw Abandoned();
  if (!open_.contains(id)) return true;
  if (!arrived_.contains(id)) exchange({&id, 1}, how);
  if (!arrived_.contains(id)) return false;
  waited_.push_back(id);
  Open open = std::move(open_.extract(id).mapped());
  const Json result = std::move(arrived_.extract(id).mapped());
  if (result.contains("error")) throw std::runtime_error(result["error"]);
  for (size_t i = 0; i < open.in.size(); ++i) {
    if (bytes_of(open.in[i]) != open.snapshots[i]) findings_["race"] = open.op;
  }
  if (result.contains("source")) last_source_ = result["source"];
  if (!result.contains("bytes")) return true;
  const uint8_t* bytes = result["bytes"].get_binary().data();
  if (!open.before.empty()) {
    std::ranges::copy(result["bytes"].get_binary(), open.before.begin());
    bytes = open.before.data();
  }
  for (const at::Tensor& tensor : open.out) {
    overwrite(tensor, bytes);
    bytes += tensor.nbytes();
  }
  return true;
}

std::vector<int64_t> SimLink::open_collectives(const Json& members) const {
  std::vector<int64_t> ids;
  for (const auto& [id, open] : open_) {
    if (open.members == members && open.op != "send" && open.op != "recv") ids.push_back(id);
  }
  return ids;
}

}  // namespace rankcheck::native
