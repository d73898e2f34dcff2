select id, cast(email as varchar(40)) as email, phone, land from {{ ref('raw_people') }}
