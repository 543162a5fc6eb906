// Internal. A contract says what a subject promises where sound code differs.
#pragma once

#include <rankcheck/harness/data/json.h>

#include <map>

namespace rankcheck::harness {

struct ContractKey {
  std::string name;
  // The first is the default, except for a set, where all are.
  Names values;
  std::string meaning;
  // The values that may be inferred, and the properties that must hold on the probes for one to
  // fit. A domain has none, and neither has a value that promises less.
  Names inferable;
  Names deciding;
  // kSet and kList take several values, with commas between; a list keeps order and repeats.
  enum Form { kChoice, kSet, kList, kInteger } form = kChoice;
  // For a key that the others cannot be inferred without.
  bool inferred_first = false;
};

using Declarations = std::map<std::string, std::string>;

class Contract {
 public:
  enum class Source { kDefault, kInferred, kDeclared };
  struct Term {
    std::string key;
    std::string value;
    Source source;
    bool is_default;  // the value is, whatever its source
  };

  Contract() = default;
  // Throws UsageError for an unknown key or value.
  Contract(const std::vector<ContractKey>& keys, const Declarations& declared);

  const std::string& operator[](std::string_view key) const { return term(key).value; }
  Names list(std::string_view key) const;
  int64_t integer(std::string_view key) const { return std::stoll(term(key).value); }
  const Term& term(std::string_view key) const;
  const std::vector<Term>& terms() const { return terms_; }

  void infer(std::string_view key, const std::string& value);

  Json to_json() const;

 private:
  std::vector<Term> terms_;
};

// Reads {"gradient": "sum", "dim": 1, "scalars": true, "dtypes": ["int8", "bool"]}.
Declarations declarations_from(const Json& object);

}  // namespace rankcheck::harness
