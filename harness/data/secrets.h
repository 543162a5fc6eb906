// Internal. Values that no report may show, since reports end up in CI logs and in tickets.
//
// A value is a secret if a whole word of its name is token, key, secret or password (as in
// PGPASSWORD too), and it has 8 or more characters, and is no number and no existing path. Once
// noted, it is masked for the rest of this process's life.
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::harness {

void note_secret(std::string_view name, const std::string& value);
// "--hf-token VALUE", "--hf-token=VALUE" and "wandb.key=VALUE", and the entries of a JSON object.
void note_secrets_in_words(const Names& words);
void note_secrets_in_environment();

// With "***" for each secret, also one that the text itself assigns to a NAME. Text must come
// through here before it is cut short or wrapped.
std::string masked(std::string_view text);
Json with_strings_masked(Json json);

}  // namespace rankcheck::harness
