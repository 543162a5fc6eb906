// Internal. The binary form of what our own processes tell each other.
//
// It holds what JSON does, and raw bytes. It is the part of Python's marshal format
// that plain data needs, so a Python rank writes or reads a message in one call to C. Nothing here
// builds an object or runs code.
#pragma once

#include <rankcheck/harness/data/json.h>

#include <span>

namespace rankcheck::harness {

// The other side broke the protocol. The message quotes what it sent.
struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using ByteSpan = std::span<const uint8_t>;

// Writes values one after another. In an object, each comes after its key as text.
class Packer {
 public:
  Packer& json(const Json& value);
  Packer& integer(int64_t value);
  Packer& integers(std::span<const int64_t> values);
  // What is not valid UTF-8 is written with replacement characters.
  Packer& text(std::string_view value);
  Packer& bytes(ByteSpan value);
  // So many values must follow.
  Packer& list(size_t count) { return head('[', count); }
  Packer& open_object() { return tag('{'); }
  Packer& fields(const Json& object);
  Packer& close_object() { return tag('0'); }

  ByteSpan written() const { return {out_.data(), size_}; }
  void clear() { size_ = 0; }

 private:
  uint8_t* extend(size_t count);
  Packer& tag(char tag);
  Packer& head(char tag, uint32_t number);
  Packer& long_integer(uint64_t magnitude, bool is_negative);

  std::vector<uint8_t> out_;
  size_t size_ = 0;
};

// Reads values one after another. Each reader throws ProtocolError if the next is of another type,
// or is cut short. Text and bytes are views of the input.
class Unpacker {
 public:
  explicit Unpacker(ByteSpan input) : rest_(input) {}

  Json json() { return json(0); }
  int64_t integer();
  Ints integers();
  std::string_view text();
  ByteSpan bytes();
  // The number of values that follow.
  size_t list();
  void open_object();
  // None once the object has ended.
  std::optional<std::string_view> key();

  bool at_end() const { return rest_.empty(); }

 private:
  Json json(int depth);
  Json long_integer();
  char next_tag() const;
  void expect(char tag);
  ByteSpan take(size_t count);
  int32_t word();

  ByteSpan rest_;
};

}  // namespace rankcheck::harness
