// Internal. Text inside HTML.
#pragma once

#include <string>
#include <string_view>

namespace rankcheck::harness {

// `text` as the content of an element or of a quoted attribute.
std::string escaped(std::string_view text);

}  // namespace rankcheck::harness
