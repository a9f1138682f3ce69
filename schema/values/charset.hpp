#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "schema/bytes.hpp"

namespace penstock {

// Why a value was not converted exactly. Up to `invalid_json`, a substitute was written; later ones have no output.
enum class conversion_status : std::uint8_t {
  none,
  nul_character,
  invalid_character,
  invalid_date,
  invalid_json,
  bigint_overflow,
  out_of_range,
};

// Converts text in one MySQL character set to UTF-8 that PostgreSQL accepts.
class charset {
 public:
  // UTF-8.
  charset() = default;
  // Unicode encodings are built in. Any other needs the mapping of the source server, supplied through `define`.
  explicit charset(std::string_view name);

  [[nodiscard]] bool needs_mapping() const { return encoding_ == encoding::table || encoding_ == encoding::gb18030; }
  // `code_point` is '?' for a well-formed character that has no Unicode mapping, as in MySQL's conversion.
  void define(std::string_view bytes, char32_t code_point);

  // Appends the text, with U+2400 for NUL and a substitute for each invalid character.
  conversion_status convert(std::string_view text, byte_buffer& out) const;
  [[nodiscard]] std::string convert(std::string_view text) const;

 private:
  enum class encoding : std::uint8_t { utf8, utf16, utf16le, ucs2, utf32, table, gb18030 };
  struct character {
    char32_t code_point;
    std::size_t length;
    bool is_valid = true;
  };

  [[nodiscard]] character decode(std::string_view text) const;
  [[nodiscard]] character decode_table(std::string_view text) const;
  [[nodiscard]] character decode_utf16(std::string_view text) const;
  static character decode_utf8(std::string_view text);

  encoding encoding_ = encoding::utf8;
  bool extends_ascii_ = true;
  std::vector<char32_t> short_codes_;  // indexed by a one- or two-byte code; 0 if undefined
  std::unordered_map<std::uint32_t, char32_t> long_codes_;
};

// Finds a character set by its MySQL name.
using charset_source = std::function<std::shared_ptr<const charset>(const std::string& name)>;

// Whether `text` is valid UTF-8 without NUL characters.
bool is_clean_utf8(std::string_view text);

}  // namespace penstock
