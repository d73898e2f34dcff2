shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: shop.duckdb
      schema: "{{ env_var('DPB_PREFIX', '') }}main"  # so that `dpb run --per-user` has tables of its own
      threads: 4
