// Plays the scenario with the release whose times Regen writes.
package main

import (
	"errors"

	schema "github.com/cosmos/cosmos-sdk/api/cosmos/orm/v1alpha1"
	"github.com/cosmos/cosmos-sdk/orm/model/ormdb"
	"github.com/cosmos/cosmos-sdk/orm/model/ormtable"
	"github.com/cosmos/cosmos-sdk/orm/testing/ormtest"
	"github.com/cosmos/cosmos-sdk/orm/types/ormerrors"
	"google.golang.org/protobuf/proto"

	"rowcast/interop/orm/internal/scenario"
)

func main() {
	file := scenario.Register()
	module := scenario.Must(ormdb.NewModuleDB(&schema.ModuleSchemaDescriptor{
		Prefix:     scenario.Prefix,
		SchemaFile: []*schema.ModuleSchemaDescriptor_FileEntry{{Id: scenario.FileID, ProtoFileName: scenario.File}},
	}, ormdb.ModuleDBOptions{}))
	// Rows and indexes in one store, as on a chain.
	store := ormtest.NewMemoryBackend().CommitmentStore()
	scenario.Play(file, scenario.Release{
		Context: ormtable.WrapContextDefault(ormtable.NewBackend(ormtable.BackendOptions{CommitmentStore: store})),
		Table:   func(row proto.Message) scenario.Table { return module.GetTable(row) },
		Entries: func() scenario.Iterator { return scenario.Must(store.Iterator(nil, nil)) },
		Outcome: outcome,

		NeedsKeyTimes: true,
	})
}

func outcome(err error) string {
	switch {
	case errors.Is(err, ormerrors.AlreadyExists):
		return "exists"
	case errors.Is(err, ormerrors.NotFound), errors.Is(err, ormerrors.PrimaryKeyInvalidOnUpdate):
		return "missing"
	case errors.Is(err, ormerrors.UniqueKeyViolation):
		return "not-unique"
	case errors.Is(err, ormerrors.AutoIncrementKeyAlreadySet):
		return "id-set"
	}
	panic(err)
}
