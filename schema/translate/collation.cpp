#include "schema/translate/collation.hpp"

#include <algorithm>

#include "schema/text.hpp"

namespace penstock {
namespace {

using enum sql_class;

// The collation of a converted number, whose characters every case-insensitive collation treats alike.
constexpr std::string_view fallback_collation = "utf8mb4_general_ci";

bool is_ascii(const std::string& string) {
  return std::ranges::all_of(string, [](char byte) { return static_cast<unsigned char>(byte) < 0x80; });
}

bool is_always_ascii(const typed_sql& operand) {
  if (operand.is_enum_or_set()) return std::ranges::all_of(operand.column->enum_values, is_ascii);
  return operand.constant && is_ascii(*operand.constant);
}

bool pads_with_spaces(std::string_view collation) {
  return !collation.contains("_0900_") && !collation.contains("_nopad_");
}

// Whether the collation is derived from the Unicode Collation Algorithm.
bool is_uca(std::string_view collation) {
  return collation.starts_with("utf") && !collation.contains("_general_") && !collation.ends_with("_bin");
}

// Language-specific collations treat some letters with diacritics as letters of their own, and are not covered.
bool ignores_diacritics(std::string_view collation) {
  return collation.starts_with("utf") &&
         is_one_of(collation.substr(collation.find('_') + 1),
                   "general_ci general_nopad_ci unicode_ci unicode_nopad_ci unicode_520_ci unicode_520_nopad_ci "
                   "0900_ai_ci uca1400_ai_ci uca1400_nopad_ai_ci");
}

typed_sql remove_diacritics(typed_sql key, std::string_view collation, key_purpose purpose) {
  if (collation == "latin1_swedish_ci") {
    key = wrap_operand(
        "translate($0, 'ÀÁÂÃÆÇÈÉÊËÌÍÎÏÐÑÒÓÔÕÙÚÛÜÝàáâãäåæçèéêëìíîïðñòóôõöùúûüý', "
        "'AAAAÄCEEEEIIIIDNOOOOUUUYYAAAAÄÅÄCEEEEIIIIDNOOOOÖUUUYY')",
        key);
    return purpose == key_purpose::pattern ? key : wrap_operand(R"(translate($0, 'ÅÄÖ', '[\]'))", key);
  }
  if (!ignores_diacritics(collation)) return key;
  key = wrap_operand(R"(normalize(regexp_replace(normalize($0, NFD), '(?<=[A-Za-z])[\u0300-\u036f]+', '', 'g')))", key);
  if (!is_uca(collation)) return wrap_operand("replace($0, 'ß', 's')", key);
  return purpose == key_purpose::pattern ? key : wrap_operand("replace($0, 'ß', 'ss')", key);
}

}  // namespace

typed_sql build_collation_key(const typed_sql& operand, std::string_view collation, key_purpose purpose) {
  if (collation.empty()) collation = fallback_collation;
  typed_sql key = operand;
  const bool is_trimmed = operand.is_column_of(type_kind::fixed_text) || operand.is_enum_or_set() ||
                          (operand.constant && !operand.constant->ends_with(' '));
  if (purpose != key_purpose::pattern && pads_with_spaces(collation) && !is_trimmed)
    key = wrap_operand("rtrim($0)", key);
  const bool ignores_case = collation.ends_with("_ci");
  if (ignores_case && !is_always_ascii(operand)) key = remove_diacritics(key, collation, purpose);
  if (purpose != key_purpose::ordering) return ignores_case ? wrap_operand("lower($0)", key) : key;
  // With padding, a control character sorts before the end of a shorter string.
  if (pads_with_spaces(collation)) key = wrap_operand("($0 || ' ')", key);
  if (!is_uca(collation)) return wrap_operand(ignores_case ? R"((upper($0) COLLATE "C"))" : R"(($0 COLLATE "C"))", key);
  if (!ignores_case) return key;
  // UCA sorts punctuation and symbols first, of which $ is the last in ASCII, then emoji, digits and letters.
  key = wrap_operand(R"(regexp_replace($0, '[\U0001f000-\U0001faff]', '$\&', 'g'))", key);
  return wrap_operand(R"((translate(lower($0), '_-,;:!?.''"()[]{}@*/\&#%`^+<=>|~$' || '0123456789', )"
                      R"('!"#$%&''()*+,-./0123456789:;<=>?@ABCDEFGHIJ') COLLATE "C"))",
                      key);
}

bool has_utf8_bytes(const typed_sql& string) {
  return string.collation.empty() || string.collation.starts_with("utf8") || string.collation.starts_with("ascii") ||
         is_always_ascii(string);
}

sql_class get_string_class(std::span<const typed_sql> operands) {
  auto bytes_level = coercibility_level::number;
  auto text_level = coercibility_level::number;
  for (const typed_sql& operand : operands) {
    if (operand.kind == bytes) bytes_level = std::min(bytes_level, operand.coercibility);
    if (operand.kind == text || operand.kind == json) text_level = std::min(text_level, operand.coercibility);
  }
  return std::ranges::contains(operands, bytes, &typed_sql::kind) && bytes_level <= text_level ? bytes : text;
}

}  // namespace penstock
