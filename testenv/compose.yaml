# Container equivalents of the temporary servers that testenv/servers starts. See docs/development.md.
name: penstock

x-mysql: &mysql
  environment: {MYSQL_ALLOW_EMPTY_PASSWORD: "1"}
  command: [--log-bin=bin, --server-id=1, --binlog-format=ROW]
  healthcheck: {test: [CMD, mysqladmin, ping, -h127.0.0.1], interval: 2s, retries: 60}

x-postgres: &postgres
  environment: {POSTGRES_HOST_AUTH_METHOD: trust}
  healthcheck: {test: [CMD, pg_isready, -h127.0.0.1], interval: 2s, retries: 60}

services:
  mysql-8.4: {<<: *mysql, image: "mysql:8.4", ports: ["127.0.0.1:3384:3306"]}
  postgres-17: {<<: *postgres, image: "postgres:17", ports: ["127.0.0.1:5417:5432"]}

  mysql-5.7: {<<: *mysql, image: "mysql:5.7", ports: ["127.0.0.1:3357:3306"], profiles: [more]}
  mysql-8.0: {<<: *mysql, image: "mysql:8.0", ports: ["127.0.0.1:3380:3306"], profiles: [more]}
  mysql-9.6: {<<: *mysql, image: "mysql:9.6", ports: ["127.0.0.1:3396:3306"], profiles: [more]}
  mariadb-10.11: {<<: *mysql, image: "mariadb:10.11", ports: ["127.0.0.1:3311:3306"], profiles: [more]}
  mariadb-11.8: {<<: *mysql, image: "mariadb:11.8", ports: ["127.0.0.1:3318:3306"], profiles: [more]}
  postgres-13: {<<: *postgres, image: "postgres:13", ports: ["127.0.0.1:5413:5432"], profiles: [more]}
  postgres-18: {<<: *postgres, image: "postgres:18", ports: ["127.0.0.1:5418:5432"], profiles: [more]}
