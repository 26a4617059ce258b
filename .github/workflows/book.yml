name: Book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
          cache: pip
      - name: Install actionlint
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - name: Check for the browser that the explorers are tested in
        run: google-chrome --version # The runner's image has it.
      - run: .ci/run

  # Optional: set the repository variable GPU_RUNNER to the label of a runner that has a GPU.
  # It never runs a pull request's code.
  gpu:
    if: vars.GPU_RUNNER != '' && github.event_name != 'pull_request'
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make test-gpu

  publish:
    needs: [test, gpu]
    if: >-
      !cancelled() && github.ref == 'refs/heads/main' && needs.test.result == 'success' &&
      (needs.gpu.result == 'success' || needs.gpu.result == 'skipped')
    runs-on: ubuntu-latest
    concurrency: publish
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
          cache: pip
      - run: make publish
      - name: Push the notebooks that the Colab buttons open
        run: |
          export GIT_INDEX_FILE="$RUNNER_TEMP/colab-index"
          git --work-tree=_build/html/_sources add --force notebooks
          commit=$(git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" \
            commit-tree "$(git write-tree)" -m "Notebooks for Colab, from $GITHUB_SHA")
          git push --force origin "$commit:refs/heads/colab"
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _build/html
      - id: deploy
        uses: actions/deploy-pages@v4
