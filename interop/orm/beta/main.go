// Plays the scenario with the ORM's last release.
package main

import (
	"errors"

	schema "cosmossdk.io/api/cosmos/orm/v1alpha1"
	"cosmossdk.io/orm/model/ormdb"
	"cosmossdk.io/orm/model/ormtable"
	"cosmossdk.io/orm/testing/ormtest"
	"cosmossdk.io/orm/types/ormerrors"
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
