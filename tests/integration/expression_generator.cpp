#include "tests/integration/expression_generator.hpp"

#include <map>
#include <utility>

namespace penstock::testing {
namespace {

struct category_grammar {
  std::string literals;  // separated by |
  std::string forms;     // separated by semicolons; @ and a letter stand for an operand of that category
};

// A stands for any category. M is any value that MySQL implicitly converts to a number.
const std::map<char, category_grammar>& get_grammar() {
  static const std::map<char, category_grammar> grammar{
      {'K', {"0|1|2|3|-1|-2|7|40", ""}},
      {'I',
       {"0|1|-1|2|7|100|255|4000000000|9223372036854775807|-9223372036854775807|18446744073709551615|TRUE|FALSE",
        "(@I + @I);(@I - @I);(@I * @I);(@I % @I);(@M DIV @M);(-@I);ABS(@I);(@I & @I);(@I | @I);(@I ^ @I);(st & @I);"
        "CAST(@M AS SIGNED);CAST(@M AS UNSIGNED);CAST(@J AS SIGNED);CAST(@J AS UNSIGNED);SIGN(@M);IF(@B, @I, @I);"
        "COALESCE(@I, @I);NULLIF(@I, @I);GREATEST(@I, @I);LENGTH(@A);OCTET_LENGTH(@X);CHAR_LENGTH(@A);"
        "LOCATE(@S, @S);INSTR(@S, @S);POSITION(@S IN @S);YEAR(@D);QUARTER(@D);MONTH(@D);DAY(@D);HOUR(@D);MINUTE(@D);"
        "SECOND(@D);HOUR(@T);MINUTE(@T);SECOND(@T);DAYOFYEAR(@D);DAYOFWEEK(@D);WEEKDAY(@D);TO_DAYS(@D);"
        "DATEDIFF(@D, @D);EXTRACT(YEAR FROM @D);EXTRACT(MINUTE FROM @D);TIMESTAMPDIFF(SECOND, @D, @D);"
        "TIMESTAMPDIFF(HOUR, @D, @D);TIMESTAMPDIFF(DAY, @D, @D);TIMESTAMPDIFF(WEEK, @D, @D);"
        "TIMESTAMPDIFF(MONTH, @D, @D);TIMESTAMPDIFF(QUARTER, @D, @D);TIMESTAMPDIFF(YEAR, @D, @D);JSON_LENGTH(@J);"
        "JSON_LENGTH(js);CAST(JSON_EXTRACT(j, '$.u') AS UNSIGNED)"}},
      {'N',
       {"0|3|-7|100|0.5|2.5|-1.50|0.001|1e0|2.5e0|12345678901234567890.123|NULL",
        "(@M + @M);(@M - @M);(@M * @M);(@M / @M);(@N / @N);(@N / @N * 100);(@N % @N);MOD(@N, @N);(-@M);ABS(@M);"
        "ROUND(@M);ROUND(@N, 2);ROUND(@N, -1);TRUNCATE(@N, 1);TRUNCATE(@N, -2);FLOOR(@M);CEILING(@M);"
        "CAST(@M AS DECIMAL);CAST(@M AS DECIMAL(30,3));CAST(@J AS DECIMAL(22,1));CAST(@M AS DOUBLE);SQRT(@M);"
        "EXP(@K);LN(@N);LOG(@N);LOG10(@N);POW(@N, @K);SIN(@K);COS(@K);(PI() * 1e0);IF(@B, @N, @N);IFNULL(@N, @N);"
        "COALESCE(@N, @N, @N);NULLIF(@N, @N);CASE WHEN @B THEN @N WHEN @B THEN @N END;"
        "CASE @N WHEN @N THEN @N ELSE @N END;GREATEST(@N, @N);LEAST(@N, @N, @N);UNIX_TIMESTAMP(@D);TIME_TO_SEC(@T)"}},
      {'B',
       {"TRUE|FALSE",
        "(@M = @M);(@N <> @N);(@M < @M);(@N <= @N);(@N > @N);(@N >= @N);(@M <=> @M);(@S = @S);(@S <> @S);(@S < @S);"
        "(@S >= @S);(@S <=> @S);(@D = @D);(@D < @D);(@D >= '2020-01-31');(@D <= '2024-02-29 23:59:59');(@T < @T);"
        "(@T = '00:00:07');(@X = @X);(@X < @S);(@J = @J);(@J = @B);(@J = @N);(@J = @S);(@J > @N);(@J <= @S);"
        "(bt = b'1');(@N IN (@N, @N));(@S NOT IN (@S, @S));(@J IN (1, 2.5));(@D IN (@D, '2024-02-29'));"
        "(@N BETWEEN @N AND @N);(@S BETWEEN @S AND @S);(@D NOT BETWEEN @D AND @D);(@A IS NULL);(@A IS NOT NULL);"
        "ISNULL(@A);(@M IS TRUE);(@M IS NOT FALSE);(NOT @M);(@B AND @M);(@B OR @M);(@B XOR @B);(@S LIKE @S);"
        "(@A LIKE '%1%');(@S NOT LIKE '_');(@S LIKE 'e%');(@S LIKE 'a!%%' ESCAPE '!');(@S REGEXP '^[a-c]+$');"
        "(@S REGEXP '^.b|[0-9]{2}');(@S REGEXP 'a.*c');JSON_VALID(@S);JSON_VALID(js);JSON_VALID(@J)"}},
      {'S',
       {"''|'a'|'A'|'a '|'é'|'7'|'1.5x'|'b,a'|'%'|NULL",
        "CONCAT(@A);CONCAT(@N, '');CONCAT(@S, @A);CONCAT_WS(@S, @A, @A);LOWER(@S);UPPER(@S);TRIM(@S);LTRIM(@S);"
        "RTRIM(@S);TRIM(LEADING '0' FROM @A);TRIM('a' FROM @S);REVERSE(@A);MD5(@A);HEX(@X);HEX(@S);HEX(@I);"
        "REPLACE(@S, @S, @S);REPEAT(@S, @K);SPACE(@K);LEFT(@A, @I);RIGHT(@S, @K);LPAD(@A, @K, '0');"
        "RPAD(s, @K, 'xy');SUBSTRING(@S, @K);SUBSTRING(@A, @K, @K);MID(@S, 2, @I);SUBSTRING_INDEX(@S, @S, @K);"
        "CAST(@A AS CHAR);CAST(@S AS CHAR(2));CONVERT(@S USING utf8mb4);(CONVERT(@S USING utf8mb4) COLLATE "
        "utf8mb4_bin);"
        "IF(@B, @S, @A);COALESCE(@S, @A);NULLIF(@S, @S);CASE @S WHEN @S THEN @S ELSE @A END;MONTHNAME(@D);"
        "DAYNAME(@D);DATE_FORMAT(@D, '%Y-%m-%d %H:%i:%s.%f');DATE_FORMAT(@D, '%y %c %e %k %h %I %l %S %p %T %r %%');"
        "DATE_FORMAT(@D, '%M %b %W %a %j');JSON_UNQUOTE(@J);JSON_UNQUOTE(js);CONCAT(@J);"
        "BIN_TO_UUID(UUID_TO_BIN(MD5(@S)))"}},
      {'X', {"x'61'|x'00ff'", "UNHEX(@S);UNHEX(HEX(@S));CAST(@S AS BINARY);CONCAT(@X, @S);COALESCE(@X, @X)"}},
      {'D',
       {"DATE '2020-01-31'|TIMESTAMP '1999-12-31 23:59:59.5'",
        "DATE(@D);CAST(@D AS DATE);CAST(@D AS DATETIME);CAST(@D AS DATETIME(2));LAST_DAY(@D);(@D + INTERVAL @K DAY);"
        "(@D - INTERVAL @K MONTH);DATE_ADD(@D, INTERVAL @K YEAR);DATE_SUB(@D, INTERVAL @K WEEK);"
        "(@D + INTERVAL 1 QUARTER);(@D + INTERVAL @K HOUR);(@D - INTERVAL @K MINUTE);(@D + INTERVAL i SECOND);"
        "(@D + INTERVAL u DAY);(@D + INTERVAL b MICROSECOND);FROM_UNIXTIME(@I);IF(@B, @D, @D);COALESCE(@D, @D);"
        "GREATEST(@D, @D)"}},
      {'T', {"TIME '01:02:03'|TIME '-00:00:00.5'", "IFNULL(@T, @T);LEAST(@T, @T)"}},
      {'J',
       {"JSON_ARRAY()|JSON_OBJECT()",
        "JSON_EXTRACT(j, '$.a');JSON_EXTRACT(j, '$.b');JSON_EXTRACT(@J, '$[0]');JSON_EXTRACT(@J, '$[1]');"
        "JSON_EXTRACT(@J, '$.\"k k\"[1]');JSON_EXTRACT(js, '$.a');JSON_ARRAY(@N, @S);JSON_ARRAY(@B, @J);"
        "JSON_OBJECT('k k', @I, 'a', @S);CAST(@I AS JSON);CAST(js AS JSON);COALESCE(@J, @J)"}},
      {'G',
       {"",
        "SUM(@M);AVG(@N);(AVG(@I) * 100);(SUM(@I) / COUNT(*));SUM(DISTINCT @I);MIN(@N);MAX(@D);MAX(@X);MIN(@T);"
        "(MIN(@S) < 'b');COUNT(@A);COUNT(DISTINCT @S);COUNT(DISTINCT @N, @D);STD(@K * 1e0);VAR_SAMP(@K * 1e0);"
        "GROUP_CONCAT(@A ORDER BY id SEPARATOR '/');GROUP_CONCAT(id ORDER BY @A, id)"}},
  };
  return grammar;
}

const std::vector<std::pair<char, std::string>>& get_all_forms() {
  static const auto all_forms = [] {
    std::vector<std::pair<char, std::string>> forms;
    for (const auto& [category, grammar] : get_grammar()) {
      for (const std::string& form : split(grammar.forms, ';')) {
        if (!form.empty()) forms.emplace_back(category, form);
      }
    }
    return forms;
  }();
  return all_forms;
}

}  // namespace

const std::vector<sample_column>& get_sample_columns() {
  static const std::vector<sample_column> columns{
      {"k", "TINYINT", "KIN", "0|1|2|3|-1|-3|12|127|-128"},
      {"sm", "SMALLINT", "IN", "0|3|-32768|32767"},
      {"i", "INT", "IN", "0|1|-1|3|7|-2147483648|2147483647"},
      {"u", "INT UNSIGNED", "IN", "0|1|3|4000000000|4294967295"},
      {"b", "BIGINT", "IN", "0|-1|7|9007199254740993|9223372036854775807|-9223372036854775808"},
      {"ub", "BIGINT UNSIGNED", "IN", "0|1|7|9223372036854775808|18446744073709551615"},
      {"z", "INT(5) ZEROFILL", "IN", "0|42|1234567"},
      {"y", "YEAR", "IN", "0|1901|2024|2155"},
      {"flag", "BIT(1)", "IB", "0|1"},
      {"bt", "BIT(10)", "I", "0|1|65|1023"},
      {"n", "DECIMAL(12,2)", "N", "0|1|-1|0.5|2.5|-2.5|0.01|3|9999999999.99"},
      {"w", "DECIMAL(34,10)", "N", "0|0.0000000001|-7.0000000005|3|123456789012345678901234.5"},
      {"nz", "DECIMAL(6,2) ZEROFILL", "N", "0|1.5|9999.99"},
      {"f", "FLOAT", "N", "0|0.1|-1.5|2.5|16777216"},
      {"r", "DOUBLE", "N", "0|0.1|0.5|-2.5|3|1e15|-1e30|1.5e-7"},
      {"rf", "DOUBLE(8,2)", "N", "0|1.1|-0.25|3"},
      {"e", "ENUM('b','a','7','')", "SM", "'a'|'b'|'7'|''"},
      {"st", "SET('a','b','c')", "SM", "''|'a'|'a,c'|'b'"},
      {"s", "VARCHAR(30)", "SM",
       R"(''|' '|'a'|'A'|'a '|'abc'|'é'|'E'|'É'|'日本'|'7'|' 12'|'-1.5'|'2.5e1x'|'.5'|'a%c'|'a_b'|'a\\'|'1e999'|)"
       "'18446744073709551616'|'9007199254740993'"},
      {"sg", "VARCHAR(9) COLLATE utf8mb4_general_ci", "S", "'a'|'A '|'ñ'|'N'|'_'|'ß'|'s'|'0aF'"},
      {"sb", "VARCHAR(9) COLLATE utf8mb4_bin", "S", "'a'|'A'|'a '|'é'|'1.5'|'😀'"},
      {"l", "CHAR(4) CHARSET latin1", "S", "''|'a'|'É'|'e'|'ä'|'7'|'b,a'"},
      {"js", "TEXT", "",
       R"(''|'oops'|'{"a":1}'|' [1, [2.50, {"a": null}]] '|'"a\\nb"'|'{"a":}'|'[1,]'|'01'|'true'|'{"a": "#"}'|'1 2')"},
      {"x", "VARBINARY(4)", "X", "''|'a'|'A'|x'6100'|x'ff5c'"},
      {"xf", "BINARY(2)", "X", "'a'|x'0000'"},
      {"d", "DATE", "D", "'2024-02-29'|'2020-01-31'|'1999-12-31'|'1000-01-01'|'9999-12-31'|'0000-00-00'"},
      {"dt", "DATETIME(3)", "D",
       "'2024-02-29 23:59:59.999'|'2020-01-31'|'1969-12-31 12:00:00.5'|'2040-03-01 00:00:00.125'|'0000-00-00'"},
      {"ts", "TIMESTAMP NULL", "D", "'1970-01-01 00:00:01'|'2024-02-29 23:59:59'|'2038-01-19 03:14:07'"},
      {"tm", "TIME(1)", "T", "'00:00:00'|'00:00:07'|'-01:02:03.5'|'-00:00:00.5'|'838:59:59'|'23:59:59.9'"},
      {"j", "JSON", "J",
       R"('{"a": true, "b": 1234567890123456789}'|'{"a": false, "b": 2.5}'|'{"a": null, "b": -3.7}'|)"
       R"('{"b": "7", "a": "a"}'|'{"a": "É\\"\\n", "b": "1.5x"}'|'{"a": 1, "u": 18446744073709551615}'|)"
       R"('{"k k":[0,{"z":1,"aa":[]}],"a":{"b":0},"b":[1,"x, y"]}'|'[1, "a"]'|'[]'|'"a"'|'7'|'true'|'null')"},
  };
  return columns;
}

int expression_generator::get_form_count() { return static_cast<int>(get_all_forms().size()); }

generated_expression expression_generator::generate_form(int form_index) {
  const auto& [category, form] = get_all_forms()[static_cast<std::size_t>(form_index % get_form_count())];
  uses_columns_ = true;
  // The first cycle has only columns and literals as operands.
  const std::string sql = expand_form(form, form_index < get_form_count() ? 0 : random_.next_int(1, 2));
  return {sql, category, std::exchange(columns_, {}), std::exchange(subexpressions_, {})};
}

generated_expression expression_generator::generate_scalar(bool uses_columns) {
  return generate_category(random_.pick_item(std::string_view("IINNNBSSXDTJ")), uses_columns);
}

generated_expression expression_generator::generate_condition() { return generate_category('B', true); }

generated_expression expression_generator::generate_category(char category, bool uses_columns) {
  uses_columns_ = uses_columns;
  const std::string sql = expand_form(random_.pick_item(split(get_grammar().at(category).forms, ';')), 1);
  return {sql, category, std::exchange(columns_, {}), std::exchange(subexpressions_, {})};
}

std::string expression_generator::expand_form(std::string_view form, int depth) {
  std::string sql;
  for (std::size_t i = 0; i < form.size(); ++i) {
    if (form[i] == '@') {
      sql += generate_operand(form[++i], depth);
    } else {
      sql += form[i];
    }
  }
  // Some forms name a column themselves, as the first operand or as the amount of an interval.
  for (const sample_column& column : get_sample_columns()) {
    for (const std::string_view suffix : {" ", ",", ")"}) {
      const std::string word = column.name + std::string(suffix);
      if (form.contains('(' + word) || form.contains("INTERVAL " + word)) columns_.insert(column.name);
    }
  }
  return subexpressions_.emplace_back(std::move(sql));
}

std::string expression_generator::generate_operand(char category, int depth) {
  if (category == 'A') category = random_.pick_item(std::string_view("INNSSDTB"));
  if (category == 'M' && !random_.one_in(6)) category = random_.pick_item(std::string_view("INNNNSBJ"));
  if (category == 'N' && random_.one_in(6)) category = 'I';
  const category_grammar& grammar = get_grammar().at(category == 'M' ? 'S' : category);
  const bool is_nested = category == 'B' ? depth >= 0 && !random_.one_in(4) : depth > 0 && !random_.one_in(3);
  if (is_nested && !grammar.forms.empty()) return expand_form(random_.pick_item(split(grammar.forms, ';')), depth - 1);
  if (!uses_columns_ || random_.one_in(5)) return '(' + random_.pick(grammar.literals) + ')';
  std::vector<std::string> names;
  for (const sample_column& column : get_sample_columns()) {
    if (column.categories.contains(category)) names.push_back(column.name);
  }
  return *columns_.insert(random_.pick_item(names)).first;
}

}  // namespace penstock::testing
