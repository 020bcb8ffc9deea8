//! `#[derive(State)]`, which fusemat exports beside the trait of that name.

use proc_macro2::TokenStream;
use quote::quote;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Type, WherePredicate, parse_macro_input, parse_quote_spanned};

/// Makes a struct of states a state, whose members are those of its fields, in order.
#[proc_macro_derive(State)]
pub fn state(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(input: DeriveInput) -> syn::Result<TokenStream> {
    let DeriveInput { ident: name, mut generics, data, .. } = input;
    let Data::Struct(data) = data else {
        let fault = "only a struct can be a state, since every step of a loop has the same members";
        return Err(Error::new(name.span(), fault));
    };
    let fields: Vec<_> = data.fields.members().collect();
    let types: Vec<&Type> = data.fields.iter().map(|field| &field.ty).collect();

    // A field that is no state is then reported once, at its own type.
    let bound = |ty: &&Type| -> WherePredicate { parse_quote_spanned!(ty.span()=> #ty: ::fusemat::State) };
    generics.make_where_clause().predicates.extend(types.iter().map(bound));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let first = types.first().map_or_else(|| quote!(()), |ty| quote!(#ty));
    let walks = quote!(::fusemat::__derive);

    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::fusemat::State for #name #arguments #bounds {
            type Element = <#first as ::fusemat::State>::Element;
        }

        #[automatically_derived]
        impl #parameters #walks::Members for #name #arguments #bounds {
            type Arrays = (#(<#types as #walks::Members>::Arrays,)*);

            fn visit_members(&self, _visit: &mut impl #walks::VisitMember) {
                #(#walks::Members::visit_members(&self.#fields, _visit);)*
            }

            fn map_members(&self, _map: &mut impl #walks::MapMember) -> Self {
                Self { #(#fields: #walks::Members::map_members(&self.#fields, _map),)* }
            }

            #[allow(clippy::unused_unit)]
            fn member_arrays(&self, _source: &mut impl #walks::MemberArray) -> Self::Arrays {
                (#(#walks::Members::member_arrays(&self.#fields, _source),)*)
            }
        }

        #[automatically_derived]
        impl #parameters #walks::Readable for #name #arguments #bounds {
            fn lend<'loan>(&'loan self, loans: &mut #walks::Loans<'loan>) {
                loans.state(self);
            }
        }

        #[automatically_derived]
        impl #parameters #walks::Readable for &#name #arguments #bounds {
            fn lend<'loan>(&'loan self, loans: &mut #walks::Loans<'loan>) {
                loans.state(*self);
            }
        }
    })
}
