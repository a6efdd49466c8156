// Command indexer writes rows to PostgreSQL as the Cosmos SDK's indexer does: it asks whether each
// row exists, then updates or inserts it, and commits once for each block. Its statements are prepared.
//
//	indexer URL SCHEMA FILE
//
// A line of FILE is "set" or "delete", a table and its columns or its key, separated by tabs, with \N
// for null. An empty line ends a block. It prints the seconds that the writing took.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

var ctx = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

type change struct {
	isSet  bool
	table  string
	values []any
}

func readBlocks(path string) (blocks [][]change) {
	for text := range strings.SplitSeq(strings.TrimRight(string(must(os.ReadFile(path))), "\n"), "\n\n") {
		var block []change
		for line := range strings.SplitSeq(text, "\n") {
			fields := strings.Split(line, "\t")
			values := make([]any, len(fields)-2)
			for i, field := range fields[2:] {
				if field != `\N` {
					values[i] = field
				}
			}
			block = append(block, change{fields[0] == "set", fields[1], values})
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// prepare makes a table's four statements, and returns the length of its key.
func prepare(db *pgx.Conn, table string) int {
	const columns = `SELECT quote_ident(attname), attnum = ANY (indkey) FROM pg_attribute JOIN pg_index ON indrelid = attrelid
		WHERE attrelid = $1::regclass AND indisprimary AND attnum > 0 ORDER BY attnum`
	var key, values, places []string
	var name string
	var isKey bool
	must(pgx.ForEachRow(must(db.Query(ctx, columns, table)), []any{&name, &isKey}, func() error {
		places = append(places, fmt.Sprint("$", len(places)+1))
		if equation := name + " = " + places[len(places)-1]; isKey {
			key = append(key, equation)
		} else {
			values = append(values, equation)
		}
		return nil
	}))
	where := " WHERE " + strings.Join(key, " AND ")
	must(db.Prepare(ctx, "find "+table, "SELECT 1 FROM "+table+where))
	must(db.Prepare(ctx, "update "+table, "UPDATE "+table+" SET "+strings.Join(values, ", ")+where))
	must(db.Prepare(ctx, "insert "+table, "INSERT INTO "+table+" VALUES ("+strings.Join(places, ", ")+")"))
	must(db.Prepare(ctx, "delete "+table, "DELETE FROM "+table+where))
	return len(key)
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: indexer URL SCHEMA FILE")
	}
	db := must(pgx.Connect(ctx, os.Args[1]))
	must(db.Exec(ctx, "SET search_path = "+pgx.Identifier{os.Args[2]}.Sanitize()))
	must(db.Exec(ctx, "CREATE TABLE IF NOT EXISTS block (number bigserial PRIMARY KEY)"))
	blocks, keyLengths := readBlocks(os.Args[3]), map[string]int{}
	for _, block := range blocks {
		for _, c := range block {
			if keyLengths[c.table] == 0 {
				keyLengths[c.table] = prepare(db, c.table)
			}
		}
	}

	started := time.Now()
	for _, block := range blocks {
		must(db.Exec(ctx, "BEGIN; INSERT INTO block DEFAULT VALUES"))
		for _, c := range block {
			statement := "delete "
			if c.isSet {
				statement = "insert "
				if must(db.Exec(ctx, "find "+c.table, c.values[:keyLengths[c.table]]...)).RowsAffected() > 0 {
					statement = "update "
				}
			}
			must(db.Exec(ctx, statement+c.table, c.values...))
		}
		must(db.Exec(ctx, "COMMIT"))
	}
	fmt.Println(time.Since(started).Seconds())
}
