name: Release

on:
  push:
    tags: [v*]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  build:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    outputs:
      image: ${{ steps.name.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Name the image after the repository, in lower case
        id: name
        run: echo "image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" >>"$GITHUB_OUTPUT"
      - run: make dist
        env:
          CAPWASM_IMAGE: ${{ steps.name.outputs.image }}
      - name: Check that the tag is the version
        run: test "$(dist/capwasm --version)" = "capwasm ${GITHUB_REF_NAME#v}"
      - name: Collect this architecture's files
        run: |
          mkdir -p out/assets out/images
          tar -czf "out/assets/capwasm-$GITHUB_REF_NAME-linux-$ARCHITECTURE.tar.gz" dist
          cp dist/image.tar "out/images/$ARCHITECTURE.tar"
      # clusterctl reads its files from a release's assets, so they stand alone.
      - name: Collect the files that serve every architecture
        if: matrix.architecture == 'amd64'
        run: |
          make test-packages
          cp dist/host.yaml dist/clusterctl/*/*/* dist/packages/*.* out/assets/
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: out

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v4
        with:
          path: out
          merge-multiple: true
      - name: Publish the image
        env:
          IMAGE: ${{ needs.build.outputs.image }}
          TOKEN: ${{ github.token }}
        run: |
          echo "$TOKEN" | scripts/with-tools crane -- \
            crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          scripts/with-tools crane -- scripts/publish-image "$IMAGE" out/images/*.tar
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd out/assets && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes out/assets/* SHA256SUMS
