#include <rankcheck/impl/distributed_sampler.h>
#include <rankcheck/impl/stratified_sampler.h>

#include <pybind11/stl.h>

#include "bindings.h"
#include "indices.h"

namespace rankcheck::native {
namespace {

// How many indices are made for each release of the GIL.
constexpr size_t kChunk = 4096;

impl::Seed to_seed(const py::int_& seed) {
  return seed < py::int_(0) ? impl::Seed(seed.cast<int64_t>()) : impl::Seed(seed.cast<uint64_t>());
}

py::list to_list(std::span<const int64_t> indices) {
  py::list list(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    PyObject* index = PyLong_FromLongLong(indices[i]);
    if (index == nullptr) throw py::error_already_set();
    PyList_SET_ITEM(list.ptr(), i, index);
  }
  return list;
}

// One pass over a copy of a sampler. All shuffling is done without the GIL.
template <typename Sampler>
class Reader {
 public:
  explicit Reader(Sampler sampler) : sampler_(std::move(sampler)) {}

  // An iterator over the next items, with an exact length hint. It is empty at the end.
  py::object take() {
    size_t items = 0;
    {
      const py::gil_scoped_release release;
      items = fill();
    }
    if constexpr (kBatches) {
      py::list batches;
      for (size_t i = 0; i < items; ++i) {
        const size_t width = indices_.size() / items;
        batches.append(to_list(std::span(indices_).subspan(i * width, width)));
      }
      return py::iter(batches);
    } else {
      return iterate(std::span(indices_).first(items));
    }
  }

 private:
  static constexpr bool kBatches = !std::integral<std::ranges::range_value_t<Sampler>>;

  size_t fill() {
    if (!at_) at_.emplace(sampler_.begin());
    auto& at = *at_;
    size_t items = 0;
    indices_.resize(kBatches ? 0 : kChunk);
    for (; (kBatches ? indices_.size() : items) < kChunk && at != sampler_.end(); ++at, ++items) {
      if constexpr (kBatches) {
        indices_.insert(indices_.end(), (*at).begin(), (*at).end());
      } else {
        indices_[items] = *at;
      }
    }
    return items;
  }

  Sampler sampler_;
  std::optional<std::ranges::iterator_t<Sampler>> at_;
  std::vector<int64_t> indices_;
};

template <typename Sampler>
auto bind_sampler(py::module_& module, const char* name) {
  py::class_<Sampler, impl::Sampler> sampler(module, name);
  py::class_<Reader<Sampler>>(sampler, "Reader").def("take", &Reader<Sampler>::take);
  sampler.def("pass_size", &Sampler::pass_size).def("reader", [](const Sampler& self) {
    return std::make_unique<Reader<Sampler>>(self);
  });
  return sampler;
}

}  // namespace

void bind_samplers(py::module_& module) {
  py::class_<impl::Sampler>(module, "Sampler")
      .def("set_epoch", &impl::Sampler::set_epoch)
      .def("state", &impl::Sampler::state)
      .def("load_state", &impl::Sampler::load_state);

  bind_sampler<impl::DistributedSampler>(module, "DistributedSampler")
      .def(py::init([](int64_t samples, int64_t world, int64_t rank, bool shuffle,
                       const py::int_& seed, bool drop_last, bool pad, int order) {
        return impl::DistributedSampler(samples, {.world = world,
                                                  .rank = rank,
                                                  .shuffle = shuffle,
                                                  .seed = to_seed(seed),
                                                  .drop_last = drop_last,
                                                  .pad = pad,
                                                  .order = static_cast<impl::Order>(order)});
      }));

  bind_sampler<impl::StratifiedBatchSampler>(module, "StratifiedBatchSampler")
      .def(py::init([](const impl::Groups& groups, int64_t batch_size, int strategy, int64_t world,
                       int64_t rank, const py::int_& seed, bool ignite_length) {
        return impl::StratifiedBatchSampler(groups, batch_size,
                                            {.strategy = static_cast<impl::Strategy>(strategy),
                                             .world = world,
                                             .rank = rank,
                                             .seed = to_seed(seed),
                                             .ignite_length = ignite_length});
      }));
}

}  // namespace rankcheck::native
