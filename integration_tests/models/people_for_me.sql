{{ config(materialized='view', tags='not_published') }}
{{ dpb.access_view(ref('people'), columns=['id', 'email'], pii_readers=[target.get('user', 'nobody')]) }}
