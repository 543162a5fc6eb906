#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/subjects/on_ranks.h>
#include <rankcheck/native/subjects/subjects.h>

namespace rankcheck::native {
namespace {

// A contrastive loss over one of our gathers: over all rows on every rank, or over a rank's own.
NativeSubject make_loss(const Request& request) {
  allow_arguments(request, {"gradient", "over"});
  const RankFunction gather = builtin_gather(
      request.subject, builtin_option(request, "gradient", {"scaled", "local", "sum"}));
  const bool over_all = builtin_option(request, "over", {"all-rows", "own-rows"}) == "all-rows";
  const auto loss = [=](const std::vector<at::Tensor>& inputs, const rankcheck::Group& group) {
    const at::Tensor all = std::get<at::Tensor>(gather(inputs[0], group));
    const at::Tensor terms = (over_all ? all : inputs[0]).mm(all.t()).logsumexp(1);
    return terms.sum().mul(over_all ? 1 : group_size(group)).div(all.size(0));
  };
  return loss_subject(loss);
}

}  // namespace

Builtins loss_builtins() {
  const auto with = [](const char* gradient, const char* over, const char* scale) {
    return Selfcheck{.contract = {{"scale", scale}, {"dtype", "float64"}},
                     .arguments = {{"gradient", gradient}, {"over", over}},
                     .cases = 250};
  };
  return {"loss",
          make_loss,
          {with("local", "all-rows", "1/world"), with("scaled", "all-rows", "1"),
           with("sum", "all-rows", "1"), with("sum", "own-rows", "1")}};
}

}  // namespace rankcheck::native
