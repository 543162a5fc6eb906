#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/gather/case.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/view.h>
#include <rankcheck/reference/array_gather.h>

#include <numeric>
#include <span>

namespace rankcheck::properties {
namespace {

using namespace harness;

// Every member gets the whole result, so this bounds the members times its elements.
constexpr double kMaxMoved = 1 << 24;

int64_t total_of(const Ints& rows) { return std::reduce(rows.begin(), rows.end()); }

Ints with_rows(Ints shape, int64_t dim, int64_t rows) {
  shape.push_back(rows);
  std::rotate(shape.begin() + dim, shape.end() - 1, shape.end());
  return shape;
}

GatherCall read_call(const Fields& fields, int64_t members) {
  GatherCall call{fields.integers("rows", 0, kMaxElements),
                  fields.integers("shape", 1, kMaxElements, Ints()), read_dtype(fields)};
  if (std::ssize(call.rows) != members) {
    throw UsageError(fmt::format("'rows' must have an entry for each of the group's {}",
                                 counted(members, "rank")));
  }
  if (call.shape.size() > 3)
    throw UsageError("'shape' may have at most 3 dimensions beside the rows");
  auto moved = static_cast<double>(members * std::max<int64_t>(total_of(call.rows), 1));
  for (const int64_t size : call.shape) moved *= static_cast<double>(size);
  if (moved > kMaxMoved) {
    throw UsageError(fmt::format(
        "the ranks' results would hold {:.0f} elements in all, past the limit of {:.0f}", moved,
        kMaxMoved));
  }
  call.inputs = read_arrays(fields, "inputs", members, call.dtype);
  call.upstream = read_arrays(fields, "upstream", members, call.dtype);
  return call;
}

void write_values(const GatherCall& call, Json& data) {
  write_arrays(call.inputs, "inputs", data);
  write_arrays(call.upstream, "upstream", data);
}

void write_sizes(const GatherCall& call, Json& data) {
  data["rows"] = call.rows;
  if (!call.shape.empty()) data["shape"] = call.shape;
  data["dtype"] = name_of(call.dtype);
}

std::string describe_call(const GatherCall& call, bool is_scalar) {
  if (call.repeat) return "the same again";
  if (call.keep) return fmt::format("new values on all but member {}", *call.keep);
  if (is_scalar) return "scalars, " + name_of(call.dtype);
  const std::string rows = excerpt(fmt::to_string(call.rows), 80);
  if (call.shape.empty()) return fmt::format("rows {}, {}", rows, name_of(call.dtype));
  return fmt::format("rows {} of shape {}, {}", rows, call.shape, name_of(call.dtype));
}

}  // namespace

GatherTerms::GatherTerms(const Contract& contract)
    : gradient(contract.choice<Rule>("gradient")),
      result(contract.choice<Result>("result")),
      dim(contract.integer("dim").value_or(0)),
      has_identity(contract["single-rank-identity"] == "yes"),
      calls(contract, true, gradient < kNone) {}

GatherCase GatherCase::read(const Json& data) {
  static const Names call_fields = {"rows",     "shape",  "dtype", "inputs",
                                    "upstream", "repeat", "keep"};
  static const Names case_fields = with_setting_fields(
      {"rows", "shape", "dtype", "inputs", "upstream", "then", "scalar", "initialized"});
  const Fields fields(data, case_fields);
  GatherCase c{read_setting(fields), std::vector<GatherCall>(), fields.boolean("scalar", false),
               fields.boolean("initialized", true)};
  const int64_t members = c.setting.members();
  c.calls.push_back(read_call(fields, members));
  for (const Json& json : later_calls(fields)) {
    const Fields later(json, call_fields);
    if (!later.boolean("repeat", false) && !later.has("keep")) {
      c.calls.push_back(read_call(later, members));
      continue;
    }
    GatherCall call{c.calls[0].rows, c.calls[0].shape, c.calls[0].dtype};
    call.repeat = !later.has("keep");
    if (!call.repeat) call.keep = later.integer("keep", 0, members - 1);
    c.calls.push_back(std::move(call));
  }
  for (const GatherCall& call : c.calls) {
    if (c.scalar && (!call.shape.empty() || std::ranges::count(call.rows, 1) < members)) {
      throw UsageError("a scalar has one row and no 'shape'");
    }
  }
  if (!c.initialized && (c.setting.world > 1 || !c.setting.group.empty())) {
    throw UsageError("a case without a process group has a world of 1 and no 'group'");
  }
  return c;
}

Json GatherCase::write() const {
  Json data;
  data.emplace("world", setting.world);
  write_sizes(calls[0], data);
  write_setting(setting, data);
  if (scalar) data["scalar"] = true;
  if (!initialized) data["initialized"] = false;
  write_values(calls[0], data);
  for (const GatherCall& call : std::span(calls).subspan(1)) {
    Json later;
    if (call.repeat) {
      later["repeat"] = true;
    } else if (call.keep) {
      later["keep"] = *call.keep;
    } else {
      write_sizes(call, later);
      write_values(call, later);
    }
    data["then"].push_back(std::move(later));
  }
  return data;
}

std::string GatherCase::describe() const {
  std::string text = initialized ? describe_ranks(setting) : "no process group";
  text += ", " + describe_call(calls[0], scalar) + describe_looks(setting);
  for (const GatherCall& call : std::span(calls).subspan(1))
    text += "; then " + describe_call(call, scalar);
  return text;
}

int64_t GatherCase::dim(const GatherCall& call, const GatherTerms& terms) const {
  const int64_t dim = scalar ? 0 : terms.dim;
  return dim < 0 ? dim + std::ssize(call.shape) + 1 : dim;
}

Manner GatherCase::manner(size_t call, const GatherTerms& terms) const {
  return {setting, terms.calls, call == 0 || calls[call].repeat || calls[call].keep,
          calls[call].dtype};
}

void GatherCase::follow(const Ints& kept, int64_t /*before*/) {
  for (GatherCall& call : calls) {
    Ints rows;
    for (const int64_t member : kept) rows.push_back(call.rows[member]);
    call.rows = std::move(rows);
    if (call.keep) call.keep = std::min(*call.keep, std::ssize(kept) - 1);
  }
}

Ints GatherCase::largest_input() const {
  return with_rows(calls[0].shape, 0, std::ranges::max(calls[0].rows));
}

int64_t GatherCase::emptiest_member(Draw& draw) const {
  const Ints& rows = calls[0].rows;
  const auto empty = std::ranges::find(rows, 0);
  return empty != rows.end() ? empty - rows.begin() : draw.uniform(0, std::ssize(rows) - 1);
}

std::string GatherCase::outside(const Scope& scope) const {
  const auto& terms = scope.as<GatherTerms>();
  for (const GatherCall& call : calls) {
    if ((scope.fixed.contains("dtype") && call.dtype != calls[0].dtype) ||
        (scope.fixed.contains("rows") && call.rows != calls[0].rows) ||
        (scope.fixed.contains("shape") && call.shape != calls[0].shape)) {
      return "a later call differs in a pinned field";
    }
    const int64_t along = dim(call, terms);
    if (along < 0 || along > std::ssize(call.shape))
      return "its inputs have no dimension " + std::to_string(terms.dim);
    for (size_t member = 0; member < call.rows.size(); ++member) {
      const Ints own = scalar ? Ints() : with_rows(call.shape, along, call.rows[member]);
      if ((!call.inputs.empty() && call.inputs[member].shape() != own) ||
          (!call.upstream.empty() &&
           call.upstream[member].shape() != with_rows(call.shape, along, total_of(call.rows)))) {
        return fmt::format(
            "the tensors given for member {} do not have the case's rows and shape along dimension "
            "{}",
            member, along);
      }
    }
  }
  return "";
}

GatherCase GatherCase::with_values(const GatherTerms& terms) const {
  GatherCase full = *this;
  const int64_t members = setting.members();
  for (int64_t index = 0; index < std::ssize(calls); ++index) {
    GatherCall& call = full.calls[index];
    const GatherCall& first = full.calls[0];
    if (call.repeat) {
      call.inputs = first.inputs;
      call.upstream = first.upstream;
      continue;
    }
    const Dtype dtype = call.dtype;
    const int64_t along = dim(call, terms);
    const bool has_backward = manner(index, terms).backward;
    for (int64_t member = 0; member < members; ++member) {
      const Recipe recipe{setting.values, setting.seed, index, member};
      if (std::ssize(call.inputs) == member) {
        call.inputs.push_back(any_values(
            scalar ? Ints() : with_rows(call.shape, along, call.rows[member]), dtype, recipe));
      }
      if (has_backward && std::ssize(call.upstream) == member) {
        call.upstream.push_back(summable_values(with_rows(call.shape, along, total_of(call.rows)),
                                                dtype, recipe, members));
      }
    }
    if (!call.keep) continue;
    const int64_t kept = *call.keep;
    call.inputs[kept] = first.inputs[kept];
    if (!has_backward) continue;
    Arrays parts = call.upstream[kept].split(call.rows, along);
    parts[kept] = first.upstream[kept].split(first.rows, along)[kept];
    call.upstream[kept] = reference::gather(parts, along);
  }
  return full;
}

Job GatherCase::job(const GatherTerms& terms) const {
  const int64_t members = setting.members();
  // A lone rank that gets its input back gets no list or stack.
  const auto result = members == 1 && terms.has_identity ? GatherTerms::kConcat : terms.result;
  std::vector<Json> tasks(members);
  const GatherCase full = with_values(terms);
  int64_t elements = 0;
  for (size_t index = 0; index < calls.size(); ++index) {
    const GatherCall& call = full.calls[index];
    const int64_t along = dim(call, terms);
    const Manner how = manner(index, terms);
    const bool stacks = result == GatherTerms::kStack && !scalar &&
                        std::ranges::count(call.rows, call.rows[0]) == members;
    for (int64_t member = 0; member < members; ++member) {
      Json json;
      json["inputs"].push_back(make_view(call.inputs[member], setting.layout[member]));
      elements += members * call.inputs[member].numel();
      how.write(member, json);
      if (how.backward) {
        const Layout layout = setting.upstream_layout[member];
        const Array& upstream = call.upstream[member];
        json.emplace("upstream",
                     make_view(stacks ? upstream.unmerged(along, members) : upstream, layout));
        if (result == GatherTerms::kList) {
          json.emplace("split", call.rows);
          json.emplace("dim", along);
          json.emplace("dense", layout == Layout::kContiguous || layout == Layout::kTransposed ||
                                    layout == Layout::kChannelsLast);
        }
      }
      tasks[member].push_back(std::move(json));
    }
  }
  Job job = make_job(setting, {{"dim", terms.dim}}, std::move(tasks), terms.calls.all_ranks_call);
  job.patience = patience_for(elements);
  job.grouped = initialized;
  job.may_raise = !initialized;
  return job;
}

}  // namespace rankcheck::properties
