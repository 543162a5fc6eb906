#include <ATen/CPUGeneratorImpl.h>
#include <rankcheck/native/rank/tensors.h>
#include <rankcheck/native/rank/watch.h>

namespace rankcheck::native {
namespace {

// A callback of torch's can be given no state.
thread_local Watch* current_watch = nullptr;

harness::Json generator_state() {
  const at::DisableRecordFunctionGuard unseen;
  return harness::Json::binary(bytes_of(at::detail::getDefaultCPUGenerator().get_state()));
}

}  // namespace

Watch::Watch(bool of_draws)
    : handle_(at::addThreadLocalCallback(
          at::RecordFunctionCallback(nullptr, note).needsOutputs(true))) {
  if (of_draws) state_ = generator_state();
  current_watch = this;
}

Watch::~Watch() {
  at::removeCallback(handle_);
  current_watch = nullptr;
}

void Watch::note(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
  Watch* watch = current_watch;
  for (const c10::IValue& output : call.outputs()) {
    if (watch == nullptr || !output.isTensor() || !output.toTensor().defined()) continue;
    watch->dtypes_.insert(output.toTensor().scalar_type());
    if (watch->state_ && std::exchange(*watch->state_, generator_state()) != *watch->state_)
      watch->draws_.push_back(output.toTensor().numel());
  }
}

harness::Names Watch::floats() const {
  harness::Names names;
  for (const at::ScalarType dtype : {at::kDouble, at::kFloat, at::kHalf, at::kBFloat16}) {
    if (dtypes_.contains(dtype)) names.push_back(name_of(dtype));
  }
  return names;
}

}  // namespace rankcheck::native
