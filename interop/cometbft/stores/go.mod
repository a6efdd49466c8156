// The requirements are in releases/, one file for each release of CometBFT.
module rowcast/interop/cometbft/stores

go 1.26.8
