#include <rankcheck/impl/shm/operations.h>

#include <ATen/MemoryOverlap.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/impl/shm/tensors.h>

#include <numeric>

namespace rankcheck::impl::shm {
namespace {

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw std::invalid_argument(fmt::format(message, std::forward<Args>(args)...));
}

template <typename List>
const auto& only(const List& list) {
  require(list.size() == 1, "the call needs one tensor or list for each process, not {}",
          list.size());
  return list.front();
}

std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

bool overlap(Bytes a, Bytes b) {
  return !a.empty() && !b.empty() && std::less()(a.data(), b.data() + b.size()) &&
         std::less()(b.data(), a.data() + a.size());
}

bool same(Bytes a, Bytes b) { return a.data() == b.data() && a.size() == b.size(); }

// Builds a Call. A tensor that is not plain memory goes through a contiguous copy.
class Builder {
 public:
  Builder(const Operations& group, Op op)
      : call{.signature = {.op = op},
             .send = std::vector<Bytes>(group.world),
             .receive = std::vector<Bytes>(group.world)},
        group_(group) {}

  Bytes input(const at::Tensor& tensor) { return add(tensor, /*read=*/true, /*written=*/false); }
  Bytes output(const at::Tensor& tensor) { return add(tensor, /*read=*/false, /*written=*/true); }
  Bytes in_place(const at::Tensor& tensor) { return add(tensor, /*read=*/true, /*written=*/true); }

  void send_to_all(Bytes bytes) { std::ranges::fill(call.send, bytes); }
  void receive_from_all(Bytes bytes) { std::ranges::fill(call.receive, bytes); }

  void send_each(const Tensors& tensors) {
    require_one_a_rank(tensors.size(), "input tensors");
    for (size_t to = 0; to < group_.world; ++to) call.send[to] = input(tensors[to]);
  }
  void receive_each(const Tensors& tensors) {
    require_one_a_rank(tensors.size(), "output tensors");
    for (size_t from = 0; from < group_.world; ++from) call.receive[from] = output(tensors[from]);
  }

  // Cuts `whole` into pieces that are each the size of `part`.
  void cut_evenly(Bytes whole, Bytes part, std::vector<Bytes>& pieces) const {
    const size_t element = call.signature.element_bytes;
    require(whole.size() == part.size() * group_.world,
            "the sizes don't fit: {} elements are not {} ranks times {}", whole.size() / element,
            group_.world, part.size() / element);
    for (size_t i = 0; i < pieces.size(); ++i)
      pieces[i] = slice(whole, i * part.size(), part.size());
  }

  // Cuts the bytes of `tensor` into pieces of `rows` rows, or into equal ones if that is empty.
  void cut_rows(const at::Tensor& tensor, Bytes whole, at::IntArrayRef rows,
                std::vector<Bytes>& pieces) const {
    require(tensor.dim() > 0, "a tensor with no dimensions cannot be split");
    const int64_t total = tensor.size(0);
    const int64_t world = std::ssize(pieces);
    if (rows.empty()) {
      require(total % world == 0, "size {} is not a multiple of the world size, {}", total, world);
    } else {
      require_one_a_rank(rows.size(), "split sizes");
      require(std::ranges::all_of(rows, [&](int64_t n) { return 0 <= n && n <= total; }) &&
                  std::reduce(rows.begin(), rows.end()) == total,
              "split sizes [{}] don't divide up {} rows", fmt::join(rows, ", "), total);
    }
    const size_t row_bytes = total == 0 ? 0 : whole.size() / total;
    for (int64_t i = 0; i < world; ++i) {
      pieces[i] = whole.first(row_bytes * (rows.empty() ? total / world : rows[i]));
      whole = whole.subspan(pieces[i].size());
    }
  }

  // Whether this rank is the root.
  bool set_root(int64_t root) {
    call.signature.root = static_cast<int32_t>(root);
    require(root >= 0 && std::cmp_less(root, group_.world), "root {} is not one of the {} ranks",
            root, group_.world);
    return std::cmp_equal(root, group_.rank);
  }

  // After the tensors have been added.
  void set_reduction(Reduction reduction) {
    call.signature.reduction = reduction;
    require(reduction != Reduction::kNone,
            "the reduce op is not one of sum, avg, max, min, product, band, bor and bxor");
    call.kernel = kernel_for(*dtype_, reduction);
    if (!call.kernel) {
      require(false, "reduce op {} does not work on dtype {}", name(reduction),
              dtype_name(*dtype_));
    }
  }

  // `describe` fills in the call. If it throws, the other ranks are told why.
  template <typename Describe>
  void perform(const Describe& describe) {
    try {
      describe(*this);
      separate_inputs_from_outputs();
    } catch (const c10::Error& error) {
      refuse(error.what_without_backtrace());
    } catch (const std::exception& error) {
      refuse(error.what());
    }
    try {
      group_.transport.run(call, group_.timeout);
    } catch (const std::exception& error) {
      const bool explained = call.refusal.empty() || dynamic_cast<const Disagreement*>(&error);
      throw std::runtime_error(fmt::format("shm {}: {}{}", name(call.signature.op), error.what(),
                                           explained ? "" : "; besides, " + call.refusal));
    }
    for (const auto& [tensor, staged] : write_back_) assign(tensor, staged);
  }

  Call call;

 private:
  // Like any backend's, our writes are invisible to autograd.
  static void assign(const at::Tensor& target, const at::Tensor& source) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    target.copy_(source);
  }

  void require_one_a_rank(size_t count, std::string_view what) const {
    require(count == group_.world, "there are {} {} for {} ranks", count, what, group_.world);
  }

  Bytes add(const at::Tensor& tensor, bool read, bool written) {
    require(tensor.defined() && tensor.is_cpu() && tensor.layout() == at::kStrided &&
                !tensor.is_quantized() && !tensor.is_nested(),
            "a tensor is not a dense CPU tensor");
    if (!dtype_) {
      dtype_ = tensor.scalar_type();
      dtype_name(*dtype_).copy(call.signature.dtype.data(), call.signature.dtype.size());
      call.signature.element_bytes = tensor.element_size();
    } else if (tensor.scalar_type() != dtype_) {
      require(false, "one tensor has dtype {} and another {}", dtype_name(*dtype_),
              dtype_name(tensor.scalar_type()));
    }
    if (is_plain_memory(tensor)) return bytes_of(tensor);

    require(!written || at::has_internal_overlap(tensor) != at::MemOverlap::Yes,
            "an output is an expanded tensor, whose elements share memory");
    const at::Tensor& staged = staged_.emplace_back(at::empty(tensor.sizes(), *dtype_));
    if (read) assign(staged, tensor);
    if (written) write_back_.emplace_back(tensor, staged);
    return bytes_of(staged);
  }

  void separate_inputs_from_outputs() {
    const Bytes own = call.send[group_.rank];
    const bool own_in_place = same(own, call.receive[group_.rank]);
    for (Bytes& piece : call.send) {
      const auto clobbers = [&](Bytes target) {
        return overlap(piece, target) && !(own_in_place && same(piece, own) && same(target, own));
      };
      if (std::ranges::none_of(call.receive, clobbers)) continue;
      const Bytes spare = bytes_of(staged_.emplace_back(at::empty(std::ssize(piece), at::kByte)));
      copy(piece, spare.data());
      piece = spare;
    }
  }

  void refuse(const char* why) {
    call.refusal = why;
    send_to_all({});
    receive_from_all({});
  }

  const Operations& group_;
  std::optional<at::ScalarType> dtype_;
  Tensors staged_;
  std::vector<std::pair<at::Tensor, at::Tensor>> write_back_;
};

}  // namespace

void Operations::barrier() const {
  Builder(*this, Op::kBarrier).perform([](Builder&) {});
}

void Operations::broadcast(const Tensors& tensors, int64_t root) const {
  Builder(*this, Op::kBroadcast).perform([&](Builder& b) {
    const bool is_root = b.set_root(root);
    const Bytes buffer = is_root ? b.input(only(tensors)) : b.output(only(tensors));
    if (is_root) b.send_to_all(buffer);
    b.call.receive[root] = buffer;
  });
}

void Operations::all_reduce(at::TensorList tensors, Reduction reduction) const {
  Builder(*this, Op::kAllReduce).perform([&](Builder& b) {
    const Bytes buffer = b.in_place(only(tensors));
    b.send_to_all(buffer);
    b.receive_from_all(buffer);
    b.set_reduction(reduction);
  });
}

void Operations::reduce(const Tensors& tensors, Reduction reduction, int64_t root) const {
  Builder(*this, Op::kReduce).perform([&](Builder& b) {
    const bool is_root = b.set_root(root);
    b.call.send[root] = is_root ? b.in_place(only(tensors)) : b.input(only(tensors));
    if (is_root) b.receive_from_all(b.call.send[root]);
    b.set_reduction(reduction);
  });
}

void Operations::all_gather(const TensorLists& outputs, const Tensors& inputs) const {
  Builder(*this, Op::kAllGather).perform([&](Builder& b) {
    b.send_to_all(b.input(only(inputs)));
    b.receive_each(only(outputs));
  });
}

void Operations::all_gather(const at::Tensor& output, const at::Tensor& input) const {
  Builder(*this, Op::kAllGather).perform([&](Builder& b) {
    b.send_to_all(b.input(input));
    b.cut_evenly(b.output(output), b.call.send[0], b.call.receive);
  });
}

void Operations::reduce_scatter(const Tensors& outputs, const TensorLists& inputs,
                                Reduction reduction) const {
  Builder(*this, Op::kReduceScatter).perform([&](Builder& b) {
    b.send_each(only(inputs));
    b.receive_from_all(b.output(only(outputs)));
    b.set_reduction(reduction);
  });
}

void Operations::reduce_scatter(const at::Tensor& output, const at::Tensor& input,
                                Reduction reduction) const {
  Builder(*this, Op::kReduceScatter).perform([&](Builder& b) {
    b.receive_from_all(b.output(output));
    b.cut_evenly(b.input(input), b.call.receive[0], b.call.send);
    b.set_reduction(reduction);
  });
}

void Operations::all_to_all(const Tensors& outputs, const Tensors& inputs) const {
  Builder(*this, Op::kAllToAll).perform([&](Builder& b) {
    b.send_each(inputs);
    b.receive_each(outputs);
  });
}

void Operations::all_to_all(const at::Tensor& output, const at::Tensor& input,
                            at::IntArrayRef output_rows, at::IntArrayRef input_rows) const {
  Builder(*this, Op::kAllToAll).perform([&](Builder& b) {
    b.cut_rows(input, b.input(input), input_rows, b.call.send);
    b.cut_rows(output, b.output(output), output_rows, b.call.receive);
  });
}

void Operations::gather(const TensorLists& outputs, const Tensors& inputs, int64_t root) const {
  Builder(*this, Op::kGather).perform([&](Builder& b) {
    if (b.set_root(root)) b.receive_each(only(outputs));
    b.call.send[root] = b.input(only(inputs));
  });
}

void Operations::scatter(const Tensors& outputs, const TensorLists& inputs, int64_t root) const {
  Builder(*this, Op::kScatter).perform([&](Builder& b) {
    if (b.set_root(root)) b.send_each(only(inputs));
    b.call.receive[root] = b.output(only(outputs));
  });
}

}  // namespace rankcheck::impl::shm
