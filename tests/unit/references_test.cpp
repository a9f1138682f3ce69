#include "schema/reach/references.hpp"

#include <catch2/catch_test_macros.hpp>

#include "schema/text.hpp"

namespace penstock {
namespace {

// For example "a:iu read:b call:p maybe:f". Names in the default database have no qualifier.
std::string format_references(const std::string& sql) {
  const dialect server;
  token_stream tokens(sql, server);
  const sql_references references = find_references(tokens, "db");
  const auto format_name = [](const source_name& name) { return name.database == "db" ? name.table : name.to_text(); };
  std::vector<std::string> parts;
  for (const auto& [name, kinds] : references.written_tables) {
    parts.push_back(format_name(name) + ':' + (kinds.inserts ? "i" : "") + (kinds.updates ? "u" : "") +
                    (kinds.deletes ? "d" : ""));
  }
  for (const source_name& name : references.read_tables) {
    if (!references.written_tables.contains(name)) parts.push_back("read:" + format_name(name));
  }
  for (const source_name& name : references.called_routines) parts.push_back("call:" + format_name(name));
  for (const source_name& name : references.possible_functions) parts.push_back("maybe:" + format_name(name));
  return join(parts, " ");
}

TEST_CASE("find_references finds the tables and routines of a statement", "[unit]") {
  for (const auto& [sql, expected] : std::vector<std::pair<std::string, std::string>>{
           {"INSERT IGNORE a (x) VALUES (REPLACE('delete from b', 'c', ''))", "a:i"},
           {"INSERT INTO a SELECT f(x) FROM b, o.c ON DUPLICATE KEY UPDATE x = VALUES(x), y = 1",
            "a:iu read:b read:o.c maybe:f"},
           {"REPLACE INTO o.a TABLE b", "o.a:id read:b"},
           {"LOAD DATA LOCAL INFILE 'f' REPLACE INTO TABLE `a` FIELDS TERMINATED BY ',' (x) SET y = o.f(x)",
            "a:id call:o.f"},
           {"UPDATE a SET x = (SELECT EXTRACT(DAY FROM b.d) FROM b)", "a:u read:b"},
           {"UPDATE a x JOIN b AS y ON x.i = y.i SET y.v = x.v", "b:u read:a"},
           {"UPDATE a, b SET b.v = 1, w = 2", "a:u b:u"},
           {"UPDATE (a USE INDEX FOR ORDER BY (i), b) SET v = 1", "a:u b:u"},
           {"UPDATE a PARTITION (p) AS b JOIN b AS a SET b.v = 1", "a:u b:u"},
           {"UPDATE { OJ a LEFT JOIN b ON @where } , c SET v = 1", "a:u b:u c:u"},
           {"WITH w AS (SELECT 1 FROM b) DELETE FROM a WHERE x IN (SELECT * FROM c FOR UPDATE)", "a:d read:b read:c"},
           {"DELETE x.* FROM a x JOIN b USING (i)", "a:d read:b"},
           {"DELETE FROM x USING a AS x, b", "a:d read:b"},
           {"DELETE FROM `o`.`a`", "o.a:d"},
           {"SELECT `o`.`f`(1)", "call:o.f"},
           {"CREATE TRIGGER t AFTER DELETE ON a FOR EACH ROW BEGIN DECLARE c CURSOR FOR SELECT 1 FROM d; "
            "IF 1 THEN UPDATE b SET x = 1; END IF; CALL p; SET STATEMENT x = 1 FOR DELETE FROM c; END",
            "b:u c:d read:d call:p"},
       }) {
    CAPTURE(sql);
    CHECK(format_references(sql) == expected);
  }
}

}  // namespace
}  // namespace penstock
