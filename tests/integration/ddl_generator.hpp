#pragma once

#include <fmt/format.h>

#include "connectors/mysql/session.hpp"
#include "tests/support/random_generator.hpp"

namespace penstock::testing {

// Runs `sql`, and returns whether the server accepted it.
inline bool try_statement(mysql::session& source, const std::string& sql) {
  try {
    source.query(sql);
    return true;
  } catch (const mysql::server_error&) {
    return false;
  }
}

// Generates DDL and DML without knowledge of the tables. The server rejects most of it, and tests use the rest.
class ddl_generator {
 public:
  // A list of sql_mode names, some of which exist on only one server.
  std::string generate_sql_mode() {
    std::string mode = random_.pick("STRICT_TRANS_TABLES|STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION|ALLOW_INVALID_DATES");
    while (random_.one_in(2)) {
      mode += ',' + random_.pick(
                        "ANSI|DB2|EMPTY_STRING_IS_NULL|HIGH_NOT_PRECEDENCE|MAXDB|MSSQL|NO_AUTO_VALUE_ON_ZERO|"
                        "NO_BACKSLASH_ESCAPES|NO_UNSIGNED_SUBTRACTION|ORACLE|PAD_CHAR_TO_FULL_LENGTH|TRADITIONAL|"
                        "TIME_ROUND_FRACTIONAL|TIME_TRUNCATE_FRACTIONAL");
    }
    return mode;
  }

  std::string generate_ddl() {
    switch (random_.next_int(0, 19)) {
      case 0: return generate_create_table(pick_table());
      case 1:
        return random_.one_in(2) ? fmt::format("CREATE TABLE {} LIKE {}", pick_table(), pick_table())
                                 : fmt::format("{} TABLE {}", random_.pick("DROP|TRUNCATE"), pick_table());
      case 2:
        return fmt::format(
            fmt::runtime(random_.pick("RENAME TABLE {0} TO {1}|RENAME TABLE {0} TO x, {1} TO {0}, x TO {1}")),
            pick_table(), pick_table());
      default: return generate_alter_table(pick_table());
    }
  }

  std::string generate_create_table(const std::string& table) {
    return fmt::format("CREATE TABLE {}(a INT {}, b {}, c {}) {}", table,
                       random_.pick("|PRIMARY KEY|PRIMARY KEY|AUTO_INCREMENT PRIMARY KEY"), generate_column(),
                       generate_column(), random_.one_in(2) ? "" : generate_table_option());
  }

  std::string generate_alter_table(const std::string& table) {
    if (random_.one_in(16)) {
      return random_.one_in(2) ? fmt::format("CREATE INDEX {} ON {}({})", pick_index(), table, pick_column())
                               : fmt::format("DROP INDEX {} ON {}", pick_index(), table);
    }
    std::string sql = fmt::format("ALTER TABLE {} {}", table, generate_clause());
    while (random_.one_in(3)) sql += ", " + generate_clause();
    return sql;
  }

  std::string generate_dml() {
    switch (random_.next_int(0, 5)) {
      case 0: return fmt::format("DELETE FROM {} LIMIT 1", pick_table());
      case 1:
      case 2: return fmt::format("UPDATE IGNORE {} SET {} = {} LIMIT 2", pick_table(), pick_column(), pick_value());
      default:
        return fmt::format("INSERT IGNORE INTO {} SET a = {}, {} = {}", pick_table(), random_.next_int(1, 30),
                           pick_column(), pick_value());
    }
  }

 private:
  std::string pick_table() { return random_.pick("t1|t2|t3"); }
  std::string pick_column() { return random_.pick("a|b|c|partitioning|comment"); }
  std::string pick_index() { return random_.pick("k1|visible|b|c"); }
  std::string pick_value() { return random_.pick("1|2|7|-3|300|1.25|'x'|'y'|'é '|'2020-02-29 01:02:03.5'|NULL"); }

  std::string pick_default() {
    return random_.pick(
        "1|2|-1|1.255|TRUE|''|'x'|'y'|'é'|'x   '|'a\\\\b'|\"x\"|'x' 'y'|N'é'|_latin1'é'|_binary'x'|_utf8mb4 "
        "x'31'|x'78'|"
        "b'11'|NULL|(1)|('x')|(1 + 1)|CURRENT_TIMESTAMP|NOW(3)|'2020-01-02 "
        "03:04:05.6789'|'03:04:05.5'|20200102|'1999'");
  }

  std::string generate_table_option() {
    return random_.pick(
        "CHARSET latin1|CHARSET utf8|CHARSET utf8mb4|CHARSET binary|CHARSET DEFAULT|COLLATE DEFAULT|COLLATE latin1_bin|"
        "COLLATE uca1400_ai_ci|CHARSET utf8mb4 COLLATE uca1400_as_cs|COLLATE utf8mb4_bin CHARSET utf8mb4|COMMENT 'y'");
  }

  std::string generate_column() {
    std::string sql =
        random_.one_in(3)
            ? random_.pick(
                  "CHAR(3)|VARCHAR(5)|VARCHAR(40)|TEXT|TEXT(100)|ENUM('x','y')|ENUM('y','é','x')|SET('','x','y')") +
                  random_.pick("|||| CHARSET latin1| CHARSET utf16| BINARY| COLLATE utf8mb4_bin| COLLATE uca1400_ai_ci")
            : random_.pick(
                  "INT|INT|INT|INT|BIGINT|TINYINT UNSIGNED|INT(4) ZEROFILL|DECIMAL(6,2)|DECIMAL(12,4)|FLOAT|REAL|"
                  "DOUBLE|NCHAR(2)|VARBINARY(9)|BINARY(2)|BLOB|DATE|DATETIME|DATETIME(3)|TIMESTAMP "
                  "NULL|TIME|YEAR|BIT(4)");
    sql += random_.pick("||| NOT NULL| NULL");
    if (random_.one_in(2)) sql += " DEFAULT " + pick_default();
    return sql + random_.pick("||||||| COMMENT 'c'| UNIQUE| INVISIBLE");
  }

  std::string generate_clause() {
    const std::string position = random_.pick("||| FIRST| AFTER " + pick_column());
    switch (random_.next_int(0, 17)) {
      case 0:
      case 1:
      case 2: return fmt::format("ADD {} {}{}", pick_column(), generate_column(), position);
      case 3: return "DROP " + pick_column();
      case 4:
      case 5: return fmt::format("MODIFY {} {}{}", pick_column(), generate_column(), position);
      case 6: return fmt::format("CHANGE {} {} {}{}", pick_column(), pick_column(), generate_column(), position);
      case 7: return fmt::format("RENAME COLUMN {} TO {}", pick_column(), pick_column());
      case 8:
        return fmt::format("ALTER {} {}", pick_column(),
                           random_.one_in(3) ? "DROP DEFAULT" : "SET DEFAULT " + pick_default());
      case 9:
      case 10:
        return fmt::format("ADD {} {}({}{})", random_.pick("KEY|UNIQUE"), random_.pick("|k1|visible"), pick_column(),
                           random_.pick("||(2)| DESC|, " + pick_column()));
      case 11: return random_.pick("DROP KEY " + pick_index() + "|RENAME KEY " + pick_index() + " TO " + pick_index());
      case 12: return random_.pick("DROP PRIMARY KEY|ADD PRIMARY KEY(" + pick_column() + ')');
      case 13:
      case 14:
        return fmt::format("ADD {}({}) REFERENCES {}(a) ON DELETE {}",
                           random_.pick("FOREIGN KEY|FOREIGN KEY|FOREIGN KEY f1|CONSTRAINT f2 FOREIGN KEY k1"),
                           pick_column(), pick_table(), random_.pick("CASCADE|SET NULL"));
      case 15:
        return random_.pick("DROP FOREIGN KEY " + pick_table() + "_ibfk_1|DROP FOREIGN KEY f2|ADD CHECK (a <> 99)");
      case 16: return generate_table_option();
      default: return random_.pick("CONVERT TO CHARSET utf8mb4|CONVERT TO CHARSET latin1 COLLATE latin1_bin|FORCE");
    }
  }

  random_generator random_;
};

}  // namespace penstock::testing
