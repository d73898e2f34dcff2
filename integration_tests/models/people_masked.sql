{{ config(materialized='view', tags='not_published') }}
{{ dpb.access_view(ref('people')) }}
