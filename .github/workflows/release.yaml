name: Release

on:
  push:
    tags: [v*]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  draft:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: make dist
      - name: Check that the tag is the version
        run: test "$(dist/capwasm --version)" = "capwasm ${GITHUB_REF_NAME#v}"
      - run: make test-packages
      # clusterctl reads its files from a release's assets, so they stand alone.
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir assets
          tar -czf "assets/capwasm-$GITHUB_REF_NAME-linux-amd64.tar.gz" dist
          cp dist/clusterctl/*/*/* dist/packages/*.* assets/
          (cd assets && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes assets/* SHA256SUMS
