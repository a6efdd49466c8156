package main

import (
	"encoding/json"

	appv1alpha1 "cosmossdk.io/api/cosmos/app/v1alpha1"
	upgradev1 "cosmossdk.io/api/cosmos/upgrade/module/v1"
	"cosmossdk.io/depinject"
	"cosmossdk.io/depinject/appconfig"
	"cosmossdk.io/log/v2"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/runtime"
	"github.com/cosmos/cosmos-sdk/server"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	storetypes "github.com/cosmos/cosmos-sdk/store/v2/types"
	"github.com/cosmos/cosmos-sdk/testutil/configurator"
	"github.com/cosmos/cosmos-sdk/types/module"
	"github.com/cosmos/cosmos-sdk/x/genutil"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"
	"github.com/cosmos/cosmos-sdk/x/staking"
	stakingkeeper "github.com/cosmos/cosmos-sdk/x/staking/keeper"

	// Each registers itself with depinject.
	_ "github.com/cosmos/cosmos-sdk/x/auth"
	_ "github.com/cosmos/cosmos-sdk/x/auth/tx/config"
	_ "github.com/cosmos/cosmos-sdk/x/auth/vesting"
	_ "github.com/cosmos/cosmos-sdk/x/authz/module"
	_ "github.com/cosmos/cosmos-sdk/x/bank"
	_ "github.com/cosmos/cosmos-sdk/x/consensus"
	_ "github.com/cosmos/cosmos-sdk/x/distribution"
	_ "github.com/cosmos/cosmos-sdk/x/evidence"
	_ "github.com/cosmos/cosmos-sdk/x/feegrant/module"
	_ "github.com/cosmos/cosmos-sdk/x/gov"
	_ "github.com/cosmos/cosmos-sdk/x/mint"
	_ "github.com/cosmos/cosmos-sdk/x/slashing"
	_ "github.com/cosmos/cosmos-sdk/x/upgrade"
)

// inject wires the modules together, and fills in the outputs.
func inject(supplied []any, outputs ...any) {
	modules := configurator.NewAppConfig(
		configurator.AuthModule(), configurator.AuthzModule(), configurator.BankModule(),
		configurator.ConsensusModule(), configurator.DistributionModule(), configurator.EvidenceModule(),
		configurator.FeegrantModule(), configurator.GenutilModule(), configurator.GovModule(),
		configurator.MintModule(), configurator.SlashingModule(), configurator.StakingModule(),
		configurator.TxModule(), configurator.VestingModule(), upgradeModule,
	)
	basics := map[string]module.AppModuleBasic{
		genutiltypes.ModuleName: genutil.NewAppModuleBasic(genutiltypes.DefaultMessageValidator),
	}
	must(depinject.Inject(depinject.Configs(modules, depinject.Supply(append(supplied, basics)...)), outputs...))
}

func upgradeModule(config *configurator.Config) {
	config.ModuleConfigs["upgrade"] = &appv1alpha1.ModuleConfig{Name: "upgrade", Config: appconfig.WrapAny(&upgradev1.Module{})}
}

type app struct {
	*runtime.App
	codec   codec.Codec
	staking *stakingkeeper.Keeper
}

func build(logger log.Logger, db dbm.DB, options servertypes.AppOptions) (a app) {
	var builder *runtime.AppBuilder
	inject([]any{logger, options}, &builder, &a.codec, &a.staking)
	a.App = builder.Build(db, server.DefaultBaseappOptions(options)...)
	keys := map[string]*storetypes.KVStoreKey{}
	for _, key := range a.GetStoreKeys() {
		if key, ok := key.(*storetypes.KVStoreKey); ok {
			keys[key.Name()] = key
		}
	}
	must(a.RegisterStreamingServices(options, keys))
	return a
}

func newApp(logger log.Logger, db dbm.DB, options servertypes.AppOptions) servertypes.Application {
	a := build(logger, db, options)
	must(a.Load(true))
	return a
}

// export does not prepare the state for a restart at height zero.
func export(logger log.Logger, db dbm.DB, height int64, _ bool, _ []string, options servertypes.AppOptions, modules []string) (exported servertypes.ExportedApp, err error) {
	a := build(logger, db, options)
	must(a.Load(height == -1))
	if height != -1 {
		must(a.LoadHeight(height))
	}
	ctx := a.NewContextLegacy(true, cmtproto.Header{Height: a.LastBlockHeight()})
	state, err := a.ModuleManager.ExportGenesisForModules(ctx, a.codec, modules)
	must(err)
	exported.AppState, err = json.Marshal(state)
	must(err)
	exported.Height = a.LastBlockHeight() + 1
	exported.ConsensusParams = a.GetConsensusParams(ctx)
	exported.Validators, err = staking.WriteValidators(ctx, a.staking)
	return exported, err
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
