#include "schema/values/charset.hpp"

#include <algorithm>

namespace penstock {
namespace {

constexpr char32_t replacement = 0xFFFD;
constexpr char32_t symbol_for_nul = 0x2400;

bool is_scalar(char32_t code) { return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF); }

std::uint32_t pack_bytes(std::string_view bytes) {
  return static_cast<std::uint32_t>(byte_reader(bytes).read_big_endian(bytes.size()));
}

// Has no early exit, so that the compiler can vectorize the loop.
bool is_ascii_without_nul(std::string_view text) {
  std::uint8_t combined_bits = 0;
  for (const char text_byte : text) {
    const auto byte = static_cast<std::uint8_t>(text_byte);
    combined_bits |= static_cast<std::uint8_t>(byte | (byte - 1));
  }
  return combined_bits < 0x80;
}

char* write_utf8(char32_t code, char* out) {
  if (code < 0x80) {
    *out++ = static_cast<char>(code);
    return out;
  }
  const int continuation_count = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  *out++ = static_cast<char>(0xFF80U >> continuation_count | code >> (6 * continuation_count));
  for (int i = continuation_count - 1; i >= 0; --i) *out++ = static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  return out;
}

}  // namespace

charset::charset(std::string_view name) {
  if (name.starts_with("utf8") || name == "binary" || name.empty()) return;
  encoding_ = name == "gb18030" ? encoding::gb18030 : encoding::table;
  if (name == "utf16") encoding_ = encoding::utf16;
  if (name == "utf16le") encoding_ = encoding::utf16le;
  if (name == "ucs2") encoding_ = encoding::ucs2;
  if (name == "utf32") encoding_ = encoding::utf32;
  extends_ascii_ = needs_mapping();
  if (needs_mapping()) short_codes_.resize(0x100);
}

void charset::define(std::string_view bytes, char32_t code_point) {
  const std::uint32_t code = pack_bytes(bytes);
  if (code < 0x80 && code != code_point) extends_ascii_ = false;
  if (bytes.size() > 2) {
    long_codes_[code] = code_point;
    return;
  }
  if (bytes.size() == 2) short_codes_.resize(0x10000);
  short_codes_[code] = code_point;
}

charset::character charset::decode_utf8(std::string_view text) {
  static constexpr std::array<char32_t, 5> min_code_point_by_length{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0x80) return {.code_point = lead, .length = 1};
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  constexpr character invalid_byte{.code_point = replacement, .length = 1, .is_valid = false};
  if (length < 2 || length > 4 || length > text.size()) return invalid_byte;
  char32_t code = lead & 0x7FU >> length;
  for (const char continuation : text.substr(1, length - 1)) {
    if ((continuation & 0xC0) != 0x80) return invalid_byte;
    code = code << 6 | (continuation & 0x3FU);
  }
  return {.code_point = code, .length = length, .is_valid = code >= min_code_point_by_length.at(length)};
}

charset::character charset::decode_utf16(std::string_view text) const {
  const auto read_code_unit = [&](std::size_t offset) -> char32_t {
    byte_reader reader(text.substr(offset));
    return static_cast<char32_t>(encoding_ == encoding::utf16le ? reader.read_little_endian(2)
                                                                : reader.read_big_endian(2));
  };
  if (text.size() < 2) return {.code_point = replacement, .length = 1, .is_valid = false};
  const char32_t first = read_code_unit(0);
  if (encoding_ != encoding::ucs2 && first >> 10 == 0x36 && text.size() >= 4 && read_code_unit(2) >> 10 == 0x37) {
    return {.code_point = 0x10000 + ((first & 0x3FF) << 10 | (read_code_unit(2) & 0x3FF)), .length = 4};
  }
  return {.code_point = first, .length = 2};
}

charset::character charset::decode_table(std::string_view text) const {
  if (text[0] == '\0') return {.code_point = 0, .length = 1};
  for (std::size_t length = 1; length <= std::min<std::size_t>(text.size(), 4); ++length) {
    const std::uint32_t code = pack_bytes(text.substr(0, length));
    char32_t found = 0;
    if (code < short_codes_.size()) {
      found = short_codes_[code];
    } else if (const auto entry = long_codes_.find(code); entry != long_codes_.end()) {
      found = entry->second;
    } else if (encoding_ == encoding::gb18030 && code >= 0x90308130 && code <= 0xE3329A35) {
      // Outside the Basic Multilingual Plane, the four-byte codes of GB18030 map linearly to Unicode.
      const auto get_byte_offset = [&](int shift, std::uint32_t base) { return (code >> shift & 0xFF) - base; };
      found =
          0x10000 +
          (((((get_byte_offset(24, 0x90) * 10) + get_byte_offset(16, 0x30)) * 126) + get_byte_offset(8, 0x81)) * 10) +
          get_byte_offset(0, 0x30);
    }
    if (found != 0) return {.code_point = found, .length = length, .is_valid = found != '?' || code == '?'};
  }
  return {.code_point = '?', .length = 1, .is_valid = false};
}

charset::character charset::decode(std::string_view text) const {
  if (needs_mapping()) return decode_table(text);
  character result{};
  if (encoding_ == encoding::utf8) {
    result = decode_utf8(text);
  } else if (encoding_ == encoding::utf32) {
    result = {.code_point = pack_bytes(text.substr(0, 4)), .length = std::min<std::size_t>(text.size(), 4)};
  } else {
    result = decode_utf16(text);
  }
  if (!result.is_valid || !is_scalar(result.code_point)) return {replacement, result.length, false};
  return result;
}

conversion_status charset::convert(std::string_view text, byte_buffer& out) const {
  if (extends_ascii_ && is_ascii_without_nul(text)) {
    out.append(text);
    return conversion_status::none;
  }
  constexpr std::size_t characters_per_chunk = 4096;
  conversion_status status = conversion_status::none;
  while (!text.empty()) {
    const std::size_t count = std::min(text.size(), characters_per_chunk);
    const std::size_t start = out.size();
    char* const first = out.extend(count * 4);
    char* end = first;
    for (std::size_t i = 0; i < count && !text.empty(); ++i) {
      if (extends_ascii_ && static_cast<signed char>(text[0]) > 0) {
        *end++ = text[0];
        text.remove_prefix(1);
        continue;
      }
      const character decoded = decode(text);
      text.remove_prefix(decoded.length);
      if (!decoded.is_valid) status = conversion_status::invalid_character;
      if (decoded.code_point == 0) status = conversion_status::nul_character;
      end = write_utf8(decoded.code_point == 0 ? symbol_for_nul : decoded.code_point, end);
    }
    out.truncate(start + static_cast<std::size_t>(end - first));
  }
  return status;
}

std::string charset::convert(std::string_view text) const {
  byte_buffer out;
  convert(text, out);
  return std::string(out.view());
}

bool is_clean_utf8(std::string_view text) {
  byte_buffer out;
  return charset().convert(text, out) == conversion_status::none;
}

}  // namespace penstock
